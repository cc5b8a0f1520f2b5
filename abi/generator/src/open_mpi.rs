//! Writes the further symbols that programs built for Open MPI import.

use std::collections::BTreeSet;

use crate::Face;
use crate::constants::{Constant, Value};
use crate::fortran::{Binding, Routine};
use crate::functions::{Chapter, Form, Parameter};

pub fn symbols(constants: &[Constant], chapters: &[Chapter], routines: &[Routine]) -> String {
    let (mut objects, mut handles, mut seen) = (String::new(), String::new(), BTreeSet::new());
    for constant in constants {
        let Value::Object(object, integer) = constant.on(Face::OpenMpi) else { continue };
        handles += &format!("    \"{}\" {integer}\n", constant.name.to_lowercase());
        if seen.insert(object) {
            let (bytes, number) = (size_of_object(constant), constant.number_of(*integer));
            objects += &format!("    {object} {bytes} {number:#x}\n");
        }
    }
    let aliases: String = routines.iter().filter_map(f08_aliases).collect();
    format!(
        "\ncrate::objects::objects! {{\n{objects}}}\n\
         \ntransom_abi::fortran_handles! {{\n    \"__mpi_f08_types_MOD_mpi_\" \"ompi_f08_mpi_\":\n{handles}}}\n\
         \ntransom_abi::fortran_aliases! {{\n{aliases}{}}}\n",
        early_persistent_collectives(chapters)
    )
}

/// An executable has room for its copy of the object, and the loader warns if ours differs in size.
fn size_of_object(constant: &Constant) -> usize {
    match &*constant.c_type {
        "MPI_Op" => 2048,
        "MPI_File" => 1536,
        "MPI_Errhandler" => 1024,
        "MPI_Comm" | "MPI_Datatype" | "MPI_Session" | "MPI_Win" => 512,
        _ => 256,
    }
}

/// Open MPI's `mpi_f08` passes a buffer by its address, as `mpif.h` does, and has no large counts.
fn f08_aliases(routine: &Routine) -> Option<String> {
    if !routine.is_in(Binding::F08) || !routine.is_in(Binding::Classic) {
        return None;
    }
    let ([name, twin], [_, ours]) =
        (routine.specifics(Binding::Classic), routine.specifics(Binding::F08));
    Some(match routine.parameters().any(Parameter::is_choice) {
        true => format!("    {twin}_: {name}_f08_ {twin}_f08_;\n"),
        false => format!("    {ours}_: {twin}_f08_;\n"),
    })
}

/// Open MPI 4.1 has them as an extension.
fn early_persistent_collectives(chapters: &[Chapter]) -> String {
    let functions = chapters.iter().flat_map(|chapter| &chapter.functions);
    let rows =
        functions.filter(|it| matches!(it.form, Some(Form::Persistent)) && !it.large).map(|it| {
            let (name, lower) = (&it.name, it.name.to_lowercase());
            format!(
                "    PMPI_{name}: MPIX_{name} PMPIX_{name};\n    \
             pmpi_{lower}_: mpix_{lower}_ pmpix_{lower}_ mpix_{lower}_f08_ pmpix_{lower}_f08_;\n"
            )
        });
    rows.collect()
}
