//! The manual says what is true.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use transom_tests::{Finished, prefix, source_folder};

fn page(name: &str) -> String {
    fs::read_to_string(source_folder().join("docs").join(name)).unwrap()
}

/// Runs a page's shell commands in a folder that looks like a clone. `cargo test` runs the Rust examples.
fn run_commands_of(name: &str) {
    let (text, folder) = (page(name), tempfile::tempdir().unwrap());
    symlink(source_folder().join("examples"), folder.path().join("examples")).unwrap();
    fs::create_dir(folder.path().join("target")).unwrap();
    let blocks = text.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next());
    let commands: Vec<&str> = blocks.flat_map(str::lines).collect();
    assert!(!commands.is_empty());
    let path = format!("{}:{}", prefix().join("bin").display(), std::env::var("PATH").unwrap());
    for line in commands {
        let line = match line.strip_prefix("cargo run --example ") {
            Some(example) => format!("grep -F '#[test]' examples/{example}.rs"),
            None => line.into(),
        };
        let mut shell = Command::new("timeout");
        shell.args(["120", "sh", "-c", &line]).current_dir(&folder).env("PATH", &path);
        Finished::of(shell.env_remove("LD_LIBRARY_PATH")).expect_success();
    }
}

#[test]
fn the_tutorial_and_the_c_page_run() {
    ["tutorial.md", "c.md"].into_iter().for_each(run_commands_of);
}

#[test]
fn every_setting_is_listed_with_its_values() {
    let text = page("settings.md");
    for setting in transom_transport::settings::ALL {
        let row = text
            .lines()
            .find(|row| row.starts_with('|') && row.contains(&format!("`{}`", setting.variable)));
        let values: Vec<_> = setting.choices.iter().map(|choice| format!("`{choice}`")).collect();
        assert!(row.is_some_and(|row| row.contains(&values.join(", "))), "{}", setting.variable);
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_names_every_page() {
    let readme = source_folder().join("README.md");
    let pages: Vec<PathBuf> =
        fs::read_dir(source_folder().join("docs")).unwrap().map(|it| it.unwrap().path()).collect();
    let pages = pages.iter().filter(|page| page.extension().is_some_and(|it| it == "md"));
    for page in pages.chain([&readme]) {
        let name = page.strip_prefix(source_folder()).unwrap().to_str().unwrap();
        assert!(*page == readme || fs::read_to_string(&readme).unwrap().contains(name), "{name}");
        for rest in fs::read_to_string(page).unwrap().split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            let is_there = target.contains("://") || page.with_file_name(target).exists();
            assert!(is_there, "{name} links to {target}");
        }
    }
}
