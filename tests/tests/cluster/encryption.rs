//! What somebody between two hosts can read or change.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use transom_tests::{Abi, CProgram, Finished, installed};

/// Changes a piece of the caller's stream, given the number of bytes before it.
type Forger = fn(usize, &mut Vec<u8>);

/// Runs a job through a relay, and gives what has passed that and what has passed the logins.
fn relayed(program: &CProgram, encrypt: &str, forge: Forger) -> (Finished, Vec<u8>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, recording) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(vec![])));
    let recorder = recording.clone();
    thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let mut to = [0; 6];
            caller.read_exact(&mut to).unwrap();
            let ip = Ipv4Addr::new(to[0], to[1], to[2], to[3]);
            assert!(ip.is_loopback());
            let Ok(callee) = TcpStream::connect((ip, u16::from_be_bytes([to[4], to[5]]))) else {
                continue;
            };
            for (from, to, forge) in [(&caller, &callee, forge), (&callee, &caller, |_, _| {})] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let recorder = recorder.clone();
                thread::spawn(move || pass_on(from, to, forge, &recorder));
            }
        }
    });
    let log = program.folder().join("logins");
    let mut mpiexec = installed("mpiexec");
    mpiexec.current_dir(program.folder()).env("TRANSOM_ENCRYPT", encrypt);
    mpiexec.args(["-launcher-exec", r#"sh -c 'tee -a logins | "$@"'"#]);
    mpiexec.args(["-hosts", "127.0.0.2,127.0.0.3"]).arg(program.path()).arg(port.to_string());
    let job = Finished::of(&mut mpiexec);
    let recording = recording.lock().unwrap().clone();
    (job, recording, String::from_utf8_lossy(&fs::read(log).unwrap()).into())
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, forge: Forger, recorder: &Mutex<Vec<u8>>) {
    let (mut room, mut before) = (vec![0; 1 << 16], 0);
    while let Ok(len @ 1..) = from.read(&mut room) {
        let mut piece = room[..len].to_vec();
        recorder.lock().unwrap().extend(&piece);
        forge(before, &mut piece);
        before += len;
        let _ = to.write_all(&piece);
    }
    let _ = to.shutdown(Shutdown::Write);
}

fn holds(recording: &[u8], bytes: &[u8]) -> bool {
    recording.windows(bytes.len()).any(|window| window == bytes)
}

#[test]
fn a_relay_finds_neither_data_nor_secrets() {
    let program = CProgram::build("cluster_relayed", Abi::Standard);
    for (encrypt, is_clear) in [("", false), ("off", true)] {
        let (job, recording, logins) = relayed(&program, encrypt, |_, _| {});
        let output = job.expect_success();
        let (secret, other_hosts) = output.trim().split_once('\n').unwrap();
        assert_eq!(secret, other_hosts);
        let bytes: Vec<u8> = secret.split(',').map(|byte| byte.parse().unwrap()).collect();
        assert!(recording.len() > 600_000 && !holds(&recording, &bytes));
        assert!(logins.contains("identity") && !logins.contains(secret));
        assert_eq!(holds(&recording, b"payroll"), is_clear);
    }
}

#[test]
fn a_changed_repeated_or_dropped_byte_ends_the_job() {
    /// Within the second message, after which its sender waits for the answer.
    const AT: usize = 2000;
    fn place(before: usize, piece: &[u8]) -> Option<usize> {
        AT.checked_sub(before).filter(|&at| at < piece.len())
    }
    let forgers: [Forger; 5] = [
        |before, piece| place(before, piece).into_iter().for_each(|at| piece[at] ^= 1),
        |before, piece| place(before, piece).into_iter().for_each(|at| piece.insert(at, piece[at])),
        |before, piece| place(before, piece).into_iter().for_each(|at| _ = piece.remove(at)),
        |before, piece| place(before, piece).into_iter().for_each(|_| piece.extend_from_within(..)),
        |before, piece| place(before, piece).into_iter().for_each(|_| piece.clear()),
    ];
    let program = CProgram::build("cluster_relayed", Abi::Standard);
    for (number, forge) in forgers.into_iter().enumerate() {
        let (job, ..) = relayed(&program, "", forge);
        let report =
            "lost rank 0 at 127.0.0.2: cannot receive: what came from it fails authentication";
        assert!(job.status != 0 && job.stderr.contains(report), "forger {number}: {job:?}");
    }
}
