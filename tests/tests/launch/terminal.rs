//! A job run by a person at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use nix::pty::openpty;

use crate::support::shells;

struct Session {
    keyboard_and_screen: File,
    launcher: Child,
    seen: String,
}

impl Session {
    fn start(job: Command) -> Session {
        let terminal = openpty(None, None).unwrap();
        let end = || terminal.slave.try_clone().unwrap();
        let mut command = Command::new("env");
        command.args(["--default-signal", "MPIEXEC_TIMEOUT=60", "setsid", "--ctty"]);
        command.arg(job.get_program()).args(job.get_args());
        let launcher = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Session { keyboard_and_screen: terminal.master.into(), launcher, seen: String::new() }
    }

    fn expect(&mut self, text: &str) {
        while !self.seen.contains(text) {
            let mut byte = [0];
            let read = self.keyboard_and_screen.read_exact(&mut byte);
            assert!(read.is_ok(), "no {text:?} in {:?}", self.seen);
            self.seen.push(byte[0].into());
        }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard_and_screen.write_all(keys.as_bytes()).unwrap();
    }
}

#[test]
fn ranks_write_to_terminals_and_rank_0_reads_what_is_typed() {
    let script =
        "[ -t 1 -a -t 2 ] || exit 9; [ $PMI_RANK = 0 ] && printf 'name? '; sed 's/^/hello /'";
    let mut session = Session::start(shells("-n 2", script));
    session.expect("name? ");
    session.press("world\n");
    session.expect("hello world\r\n");
    session.press("\x04");
    assert!(session.launcher.wait().unwrap().success());
}

#[test]
fn control_c_reaches_each_rank_once() {
    let script = "trap 'n=$n+' INT; echo ready $PMI_RANK; until [ $n ]; do sleep 0.05; done; sleep 0.3; echo $PMI_RANK$n.";
    let mut session = Session::start(shells("-n 2", script));
    session.expect("ready 0");
    session.expect("ready 1");
    session.press("\x03");
    session.expect("0+.");
    session.expect("1+.");
    assert!(session.launcher.wait().unwrap().success());
}
