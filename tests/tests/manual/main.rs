//! The manual says what is true.

mod commands;
mod excerpts;
mod page;
// Laid out as the pages are.
#[rustfmt::skip]
mod programs;

use transom_tests::source_folder;

use crate::page::Page;

#[test]
fn every_setting_is_listed_with_its_values() {
    let text = Page::read("docs/settings.md").text;
    for setting in transom_comm::settings::ALL {
        let row = text
            .lines()
            .find(|row| row.starts_with('|') && row.contains(&format!("`{}`", setting.variable)));
        let values: Vec<_> = setting.choices.iter().map(|choice| format!("`{choice}`")).collect();
        assert!(row.is_some_and(|row| row.contains(&values.join(", "))), "{}", setting.variable);
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_names_every_page() {
    let readme = Page::read("README.md");
    for Page { name, text } in Page::all() {
        assert!(name == readme.name || readme.text.contains(&name), "{name}");
        for rest in text.split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            let path = source_folder().join(&name).with_file_name(target);
            assert!(target.contains("://") || path.exists(), "{name} links to {target}");
        }
    }
}
