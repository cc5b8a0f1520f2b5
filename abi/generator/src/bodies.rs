//! Finds the hand-written bodies: every `pub fn mpi_*` at the top level of a file in `abi/src/bodies`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::Result;
use crate::functions::Chapter;

/// The Rust path of each body, by its name without `mpi_`.
pub type Bodies = BTreeMap<String, String>;

pub fn find(folder: &Path, chapters: &[Chapter]) -> Result<Bodies> {
    let mut bodies = Bodies::new();
    search(folder, "bodies", &mut bodies)?;
    let functions = || chapters.iter().flat_map(|chapter| &chapter.functions);
    if let Some(function) = functions().find(|it| !bodies.contains_key(&it.body)) {
        return Err(format!("{} needs the body mpi_{}", function.c_name(), function.body).into());
    }
    let is_used = |name: &String| functions().any(|function| function.body == *name);
    match bodies.iter().find(|(name, _)| !is_used(name)) {
        Some((_, path)) => Err(format!("no row of functions.txt has the body {path}").into()),
        None => Ok(bodies),
    }
}

fn search(folder: &Path, module: &str, bodies: &mut Bodies) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let module = if stem == "mod" { module.into() } else { format!("{module}::{stem}") };
        if path.is_dir() {
            search(&path, &module, bodies)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            for signature in fs::read_to_string(&path)?
                .lines()
                .filter_map(|line| line.strip_prefix("pub fn mpi_"))
            {
                let name = signature.split(['(', '<']).next().unwrap_or_default();
                if let Some(other) = bodies.insert(name.into(), format!("{module}::mpi_{name}")) {
                    return Err(format!("{other} is defined in {module} too").into());
                }
            }
        }
    }
    Ok(())
}
