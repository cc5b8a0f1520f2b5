//! What a folder of checkpoints goes through: damage, pruning, strangers, later releases.

use std::fs::{self, File};
use std::process::Command;

use transom_array::checkpoint;
use transom_tests::{Abi, Finished, source_folder};

use crate::support::{Saver, flip, names_in, transom};

#[test]
fn list_shows_the_checkpoints_that_are_kept() {
    let saver = Saver::new(Abi::Standard);
    saver.run(2, "2 save 10 save 20 save 30");
    let one = |number, step| {
        format!(
            "checkpoint-00000{number}  step {step}\n  field.npy  50×30 float64, 11.84 KiB\n  \
             counts.npy  7 int16, 142 B\n  note = \"{step}\"\n"
        )
    };
    assert_eq!(
        transom("checkpoint list", &saver.folder).expect_success(),
        one(2, 20) + &one(3, 30)
    );
    let verified = transom("checkpoint verify", saver.folder.join("checkpoint-000002"));
    assert_eq!(verified.expect_success(), "checkpoint-000002  step 20  ok\n");
    for folder in [saver.root.clone(), saver.root.join("missing")] {
        assert_eq!(transom("checkpoint verify", folder).status, 1);
    }
}

#[test]
fn verify_catches_a_flipped_bit_anywhere() {
    let saver = Saver::new(Abi::Standard);
    saver.run(3, "1 save 1");
    for (name, stride) in [("counts.npy", 1), ("manifest.json", 3), ("field.npy", 101)] {
        let file = saver.file(1, name);
        for bit in (0..fs::read(&file).unwrap().len() * 8).step_by(stride) {
            flip(&file, bit);
            let error = checkpoint::list(&saver.folder).unwrap()[0].verify().unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
            flip(&file, bit);
        }
    }
    transom("checkpoint verify", &saver.folder).expect_success();
}

#[test]
fn a_restart_passes_over_damage_and_names_it_once() {
    let saver = Saver::new(Abi::Standard);
    let resize =
        |len| move |file: &_| File::options().write(true).open(file).unwrap().set_len(len).unwrap();
    let pipe = |file: &_| {
        fs::remove_file(file).unwrap();
        Finished::of(Command::new("mkfifo").arg(file)).expect_success();
    };
    let kinds: [&dyn Fn(&std::path::PathBuf); 7] = [
        &|file| flip(file, 8 * 140),
        &|file| flip(file, 8 * 100),
        &|file| fs::remove_file(file).unwrap(),
        &resize(0),
        &resize(130),
        &resize(1 << 36),
        &pipe,
    ];
    for (damage, name) in
        kinds.iter().flat_map(|kind| [(kind, "field.npy"), (kind, "manifest.json")])
    {
        let _ = fs::remove_dir_all(&saver.folder);
        saver.run(2, "2 save 1 save 2");
        let file = saver.file(2, name);
        damage(&file);
        let verified = transom("checkpoint verify", &saver.folder);
        assert_eq!(
            (verified.status, verified.stdout.matches(name).count()),
            (1, 1),
            "{verified:?}"
        );

        let job = Finished::of(&mut saver.command(3, "2 restore save 3"));
        assert_eq!(job.stderr.matches(file.to_str().unwrap()).count(), 1, "{job:?}");
        assert_eq!(job.expect_success(), "restored 1\n");
        assert!(saver.file(1, "field.npy").exists(), "a damaged checkpoint counted as kept");
    }
}

#[test]
fn a_restart_does_not_start_afresh_when_all_is_damaged() {
    let saver = Saver::new(Abi::Standard);
    saver.run(2, "2 save 1");
    flip(&saver.file(1, "counts.npy"), 8 * 130);
    assert_eq!(saver.run(2, "2 restore").matches("is sound").count(), 2);
}

#[test]
fn pruning_spares_what_transom_did_not_write() {
    let saver = Saver::new(Abi::Standard);
    saver.run(2, "1 save 1");
    fs::create_dir(saver.folder.join("checkpoint-000000")).unwrap();
    fs::create_dir(saver.folder.join("checkpoint-7")).unwrap();
    let strangers =
        [saver.file(1, "mine.npy"), saver.file(0, "field.npy"), saver.folder.join("notes.txt")];
    strangers.iter().for_each(|file| fs::write(file, "mine").unwrap());
    assert_eq!(saver.run(2, "1 save 2 save 3 restore"), "restored 3\n");
    assert!(strangers.iter().all(|file| file.exists()));
    assert_eq!(names_in(&saver.file(1, "")), ["mine.npy", "retired.json"]);
    assert_eq!(
        names_in(&saver.folder),
        [
            "checkpoint-000000",
            "checkpoint-000001",
            "checkpoint-000003",
            "checkpoint-7",
            "notes.txt",
            "transom.lock"
        ]
    );
}

#[test]
fn a_newer_format_is_an_error_and_not_damage() {
    let saver = Saver::new(Abi::Standard);
    saver.run(2, "2 save 1 save 2");
    let rest = "\n  \"format\": 3\n}\n";
    let manifest = format!("{{\n  \"crc32\": \"{:08x}\",{rest}", crc32fast::hash(rest.as_bytes()));
    fs::write(saver.file(2, "manifest.json"), manifest).unwrap();
    assert_eq!(saver.run(2, "2 restore").matches("format 3 is newer than this release").count(), 2);
}

/// Every release must read this checkpoint, and it must never be rewritten.
#[test]
fn the_first_format_is_still_read() {
    let saver = Saver::new(Abi::Standard);
    let kept = source_folder().join("tests/data/format-1");
    fs::create_dir(saver.folder.parent().unwrap()).unwrap();
    Finished::of(Command::new("cp").arg("-r").arg(&kept).arg(&saver.folder)).expect_success();
    assert_eq!(saver.run(3, "1 restore"), "restored 42\n");
    transom("checkpoint verify", kept).expect_success();
}
