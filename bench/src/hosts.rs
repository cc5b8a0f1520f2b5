//! `transom bench hosts`: messages between two hosts, beside the bare network on the same link.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::process::Command;

use transom_transport::libfabric::{Choice, choose};
use transom_transport::net::{Cipher, LONGEST_TEXT};
use transom_transport::settings;

use crate::Result;
use crate::bare_fabric::BareFabric;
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

/// What moves the same bytes with no MPI in the way.
enum Floor {
    Socket { socket: TcpStream, is_encrypted: bool },
    Libfabric(Box<BareFabric>),
}

impl Floor {
    /// With the network's name.
    fn of(world: &transom::Communicator) -> Result<(Floor, &'static str)> {
        let interface = transom_comm::host().interface().ok_or("this rank has no interface")?;
        if let Choice::Libfabric(provider, _) = choose(interface)? {
            let bare = BareFabric::connect(world, &provider)?;
            return Ok((Floor::Libfabric(bare.into()), "libfabric"));
        }
        let (socket, is_encrypted) = (connect(world, interface)?, settings::ENCRYPT.is_on()?);
        let name = if is_encrypted { "encrypted TCP" } else { "TCP" };
        Ok((Floor::Socket { socket, is_encrypted }, name))
    }

    /// Its name, and the target for the time of 8 bytes. Encryption may add a tenth.
    fn terms(&self) -> (&'static str, f64) {
        match self {
            Floor::Socket { is_encrypted: false, .. } => ("bare TCP", 1.2),
            Floor::Socket { is_encrypted: true, .. } => ("bare TCP or cipher", 1.32),
            Floor::Libfabric(_) => ("bare libfabric", 1.15),
        }
    }

    fn nanoseconds(&mut self, sent: &[u8], received: &mut [u8]) -> Result<f64> {
        let (socket, is_encrypted) = match self {
            Floor::Libfabric(bare) => return bare.hop(sent.len()),
            Floor::Socket { socket, is_encrypted } => (socket, *is_encrypted),
        };
        let [sleeping, polling] = [false, true].map(|it| hop(socket, it, sent, received));
        Ok(sleeping?.min(polling?).max(if is_encrypted { sealing(sent.len())? } else { 0.0 }))
    }
}

fn rows(world: &transom::Communicator) -> Result<Vec<Row>> {
    let (mut bare, network) = Floor::of(world)?;
    heading(&format!("Messages between 2 hosts, by {network}"));
    let (floor, at_most) = bare.terms();
    let row = |bytes: usize| {
        let (sent, mut received, mut other) = (vec![1; bytes], vec![2; bytes], vec![3; bytes]);
        let work = format!("{} ping-pong", size_text(bytes));
        let figure = |time| if bytes == 8 { time } else { megabytes_per_second(bytes, time) };
        let case = match bytes {
            8 => Case::time("8-byte send to receive, one way", floor, Some(at_most)),
            _ => Case::rate(work, floor, (bytes == TARGET_BYTES).then_some(0.9)),
        };
        let floor = || bare.nanoseconds(&sent, &mut other).map(figure);
        case.compare(ROUNDS, floor, || Ok(figure(one_way(world, &sent, &mut received)?)))
    };
    [8, 1 << 10, 16 << 10, 64 << 10, 256 << 10, TARGET_BYTES].into_iter().map(row).collect()
}

/// The nanoseconds in which the cipher seals `bytes` that are in the cache.
fn sealing(bytes: usize) -> Result<f64> {
    const LEAST: usize = 64;
    let (mut cipher, len) = (Cipher::new(&[1; 32]), bytes.clamp(LEAST, LONGEST_TEXT));
    let mut message = vec![0; len];
    let seal = || {
        cipher.seal(&mut message);
        Result::Ok(())
    };
    Ok(nanoseconds(200, seal)? * bytes as f64 / len as f64)
}

fn connect(world: &transom::Communicator, interface: IpAddr) -> Result<TcpStream> {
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
