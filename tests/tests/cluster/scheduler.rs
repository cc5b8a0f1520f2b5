//! Start-up through PMI, against a small stand-in for a scheduler.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::{Barrier, Mutex};

use transom_tests::Finished;

use crate::behaviour;

/// Answers one rank, and says whether it finalized.
fn serve(mut rank: &UnixStream, store: &Mutex<HashMap<String, String>>, fence: &Barrier) -> bool {
    BufReader::new(rank).lines().map(Result::unwrap).any(|line| {
        let fields: HashMap<_, _> = line.split(' ').flat_map(|word| word.split_once('=')).collect();
        let answer = match fields["cmd"] {
            "init" => "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into(),
            "get_my_kvsname" => "my_kvsname rc=0 kvsname=1.0".into(),
            "get" => format!("get_result rc=0 value={}", store.lock().unwrap()[fields["key"]]),
            "put" => {
                store.lock().unwrap().insert(fields["key"].into(), fields["value"].into());
                "put_result rc=0".into()
            }
            "barrier_in" => {
                fence.wait();
                "barrier_out rc=0".into()
            }
            "finalize" => "finalize_ack rc=0".into(),
            other => panic!("{other}"),
        };
        writeln!(rank, "cmd={answer}").unwrap();
        fields["cmd"] == "finalize"
    })
}

#[test]
fn ranks_find_each_other_on_one_host_and_on_several() {
    let program = behaviour();
    let cases = [
        ("(vector,(0,1,3))", ["0 of 3", "1 of 3", "2 of 3"]),
        ("(vector,(0,2,1))", ["0 of 2", "0 of 1", "1 of 2"]),
    ];
    for (mapping, places) in cases {
        let store = Mutex::new(HashMap::from([("PMI_process_mapping".into(), mapping.into())]));
        let run = |rank: usize, fence: &Barrier| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            let mut command = Command::new("timeout");
            command.arg("60").arg(program.path()).arg("hosts").env_remove("LD_LIBRARY_PATH");
            command.envs([("PMI_FD", "0"), ("PMI_SIZE", "3"), ("TRANSOM_INTERFACE", "lo")]);
            command.env("PMI_RANK", rank.to_string()).stdin(OwnedFd::from(theirs));
            let child = command.stdout(Stdio::piped()).spawn().unwrap();
            drop(command);
            assert!(serve(&ours, &store, fence));
            let output = Finished::from(child.wait_with_output().unwrap()).expect_success();
            assert_eq!(output, format!("rank {rank} is {}\n", places[rank]));
        };
        let (fence, run) = (&Barrier::new(3), &run);
        std::thread::scope(|scope| {
            (0..3).for_each(|rank| _ = scope.spawn(move || run(rank, fence)))
        });
    }
}
