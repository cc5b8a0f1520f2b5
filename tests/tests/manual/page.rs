//! The pages of the manual, and the code in them.

use std::fs;

use transom_tests::source_folder;

pub struct Page {
    /// Its path in the repository.
    pub name: String,
    pub text: String,
}

impl Page {
    pub fn read(name: &str) -> Page {
        Page { name: name.into(), text: fs::read_to_string(source_folder().join(name)).unwrap() }
    }

    /// The README and all of `docs`.
    pub fn all() -> Vec<Page> {
        let files = fs::read_dir(source_folder().join("docs")).unwrap();
        let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let names = names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]);
        names.map(|name| Page::read(&name)).collect()
    }

    /// The language and the text of each fenced block.
    pub fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
    }

    /// The code within sentences and tables.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2))
    }
}
