//! `transom bench hosts`: messages between two hosts, beside a bare TCP socket on the same link.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use crate::Result;
use crate::export::Export;
use crate::measure::{Case, ROUNDS, Row, heading, megabytes_per_second, nanoseconds, size_text};
use crate::messages::{TARGET_BYTES, one_way, trips};

/// Measures between the two ranks of this job, or else starts one on two loopback addresses.
pub fn run(export: &Export) -> Result<()> {
    if !transom_transport::is_launched() {
        let own = std::env::current_exe()?;
        let mut job = Command::new(&own);
        job.args(["run", "-hosts", "127.0.0.2,127.0.0.3"])
            .arg(own)
            .args(std::env::args_os().skip(1));
        return if job.status()?.success() { Ok(()) } else { Err("the job failed".into()) };
    }
    let session = transom::init()?;
    let world = session.world();
    if world.size() != 2 || world.split_shared()?.size() != 1 {
        session.finalize()?;
        return Err("it needs one rank on each of two hosts, as in `mpiexec -hosts a,b`".into());
    }
    let rows = rows(&world)?;
    session.finalize()?;
    if world.rank() == 0 { export.save(&rows) } else { Ok(()) }
}

fn rows(world: &transom::Communicator) -> Result<Vec<Row>> {
    heading("Messages between 2 hosts");
    let socket = connect(world)?;
    let row = |bytes: usize| {
        let (sent, mut received, mut bare) = (vec![1; bytes], vec![2; bytes], vec![3; bytes]);
        let (work, floor) = (format!("{} ping-pong", size_text(bytes)), "bare TCP");
        let figure = |time| if bytes == 8 { time } else { megabytes_per_second(bytes, time) };
        let case = match bytes {
            8 => Case::time("8-byte send to receive, one way", floor, Some(1.2)),
            _ => Case::rate(work, floor, (bytes == TARGET_BYTES).then_some(0.9)),
        };
        let floor = || {
            let [sleeping, polling] = [false, true].map(|it| hop(&socket, it, &sent, &mut bare));
            Ok(figure(sleeping?.min(polling?)))
        };
        case.compare(ROUNDS, floor, || Ok(figure(one_way(world, &sent, &mut received)?)))
    };
    [8, 1 << 10, 16 << 10, 64 << 10, 256 << 10, TARGET_BYTES].into_iter().map(row).collect()
}

fn connect(world: &transom::Communicator) -> Result<TcpStream> {
    let interface = transom_comm::host().interface().ok_or("this rank has no interface")?;
    let listener = TcpListener::bind((interface, 0))?;
    let mut address = [b' '; 64];
    write!(&mut address[..], "{}", listener.local_addr()?)?;
    world.broadcast(&mut address[..], 0)?;
    let socket = match world.rank() {
        0 => listener.accept()?.0,
        _ => TcpStream::connect(String::from_utf8_lossy(&address).trim_end())?,
    };
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Half the nanoseconds of a message there and back, with calls that sleep or with polling.
fn hop(mut socket: &TcpStream, polls: bool, sent: &[u8], received: &mut [u8]) -> io::Result<f64> {
    socket.set_nonblocking(polls)?;
    let (len, rank) = (sent.len(), transom_comm::host().rank());
    let round_trip = || {
        for turn in 0..2 {
            let mut done = 0;
            while done < len {
                let moved = match turn == rank {
                    true => socket.write(&sent[done..]),
                    false => socket.read(&mut received[done..]),
                };
                match moved {
                    Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                    Ok(more) => done += more,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    };
    Ok(nanoseconds(trips(len), round_trip)? / 2.0)
}
