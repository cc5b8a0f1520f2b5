//! Writes the Rust functions that C calls. Each wraps its raw arguments by kind and hands them to a body.

use crate::bodies::Bodies;
use crate::constants::{Constant, Value};
use crate::functions::{Chapter, Form, Function, Parameter};
use crate::kind::{Direction, Kind};
use crate::{Face, NOTICE};

/// A chapter's entries. Those that only some faces have are left for their leaves to export.
pub fn shared(chapter: &Chapter, bodies: &Bodies) -> String {
    let mut text = format!("// {NOTICE}\n\n//! {}.\n\nuse super::*;\n", chapter.title);
    for function in &chapter.functions {
        let is_exported = function.faces.is_empty() && chapter.module != "fortran";
        let exports = if is_exported { exported_names(function) } else { String::new() };
        let mut work = work(function, &bodies[&function.body]);
        if chapter.module == "fortran" {
            work = work.replace("Callback::new", "Callback::in_fortran");
        }
        text += &format!(
            "\nentry! {{\n    [{exports}] {}{}\n    {work}\n}}\n",
            entry_name(function),
            signature(function)
        );
    }
    text
}

/// The symbols that only `face` exports.
pub fn leaf(face: Face, constants: &[Constant], chapters: &[Chapter]) -> String {
    let mut text = format!("// {NOTICE}\n\nuse transom_abi::{{entries, export}};\n\n");
    for chapter in chapters {
        for function in chapter.on(face).filter(|function| !function.faces.is_empty()) {
            let (exports, entry, signature) =
                (exported_names(function), entry_name(function), signature(function));
            text += &format!(
                "export! {{ [{exports}] entries::{}::{entry} => {signature} }}\n",
                chapter.module
            );
        }
    }
    for constant in constants {
        if let Value::Variable(number) = constant.on(face) {
            text += &format!(
                "\n#[unsafe(no_mangle)]\nstatic MPI_{}: usize = {number};\n",
                constant.name
            );
        }
    }
    text
}

fn exported_names(function: &Function) -> String {
    format!("{0} P{0}", function.c_name())
}

pub fn entry_name(function: &Function) -> String {
    let suffix = if function.is_on(Face::Standard) { "" } else { "_mpich" };
    format!("{}{suffix}", function.name.to_lowercase())
}

/// The fixed parameters. Leaving out `...` is call-compatible on x86-64 and AArch64 Linux.
fn fixed(function: &Function) -> &[Parameter] {
    let count =
        function.parameters.iter().take_while(|parameter| parameter.kind != Kind::Variadic).count();
    &function.parameters[..count]
}

fn is_value(parameter: &Parameter) -> bool {
    parameter.direction == Direction::In && !parameter.is_array
}

fn signature(function: &Function) -> String {
    let declare = |parameter: &Parameter| {
        let rust_type =
            if is_value(parameter) { parameter.kind.rust_type(function.large) } else { "usize" };
        format!("{}: {rust_type}", parameter.name)
    };
    let result = function.value.as_ref().map_or("i32", |kind| kind.rust_type(false));
    format!("({}) -> {result}", fixed(function).iter().map(declare).collect::<Vec<_>>().join(", "))
}

fn work(function: &Function, body: &str) -> String {
    if let Some(kind) = &function.value {
        let arguments: Vec<_> =
            fixed(function).iter().map(|parameter| wrap(parameter, false)).collect();
        let arguments = arguments.join(", ");
        return match kind {
            Kind::Handle(_, object) => format!("{{ {body}::<{object}>({arguments}).word() }}"),
            _ => format!("{{ {body}({arguments}) }}"),
        };
    }
    let call = format!("{body}({})", arguments(function).join(", "));
    format!("{{ checked!(\"{}\", {},\n        {call}) }}", function.c_name(), blame(function))
}

fn blame(function: &Function) -> String {
    match function.parameters.iter().find(|parameter| parameter.name == function.on) {
        Some(object) if is_value(object) => format!("{}.into()", wrap(object, false)),
        Some(object) => format!("{}.peek().into()", wrap(object, false)),
        None if function.on == "files" => "Blame::Files".into(),
        None if function.on == "nothing" => "Blame::Nothing".into(),
        None => "Blame::Process".into(),
    }
}

/// The body's arguments: parameters that travel together become one, and so do those that a form adds.
fn arguments(function: &Function) -> Vec<String> {
    let convert = |raw: String, name: &str| format!("argument({raw}, \"{name}\")?");
    let wrapped = |group: &[Parameter]| {
        group.iter().map(|each| wrap(each, function.large)).collect::<Vec<_>>()
    };
    let (form, added) = match function.form {
        None => (None, 0),
        Some(Form::Blocking) => (Some("Form::Blocking"), 0),
        Some(Form::Immediate) => (Some("Form::Immediate"), 1),
        Some(Form::Persistent) => (Some("Form::Persistent"), 2),
    };
    let (mut rest, added) = fixed(function).split_at(fixed(function).len() - added);

    let mut arguments = Vec::new();
    while let Some(first) = rest.first() {
        let (group, length) = group_at(rest);
        let raw = wrapped(&rest[..length]).join(", ");
        let raw = group.map_or(raw.clone(), |constructor| format!("{constructor}({raw})"));
        arguments.push(convert(raw, &first.name));
        rest = &rest[length..];
    }
    let added: Vec<_> =
        added.iter().map(|each| convert(wrap(each, function.large), &each.name)).collect();
    arguments.extend(form.map(|form| {
        if added.is_empty() { form.into() } else { format!("{form}({})", added.join(", ")) }
    }));
    arguments
}

/// The constructor of the group that `parameters` begin with, if any, and how many of them it takes.
fn group_at(parameters: &[Parameter]) -> (Option<&'static str>, usize) {
    use Kind::{Buffer, Count, Handle};
    let shapes: Vec<_> =
        parameters.iter().map(|parameter| (&parameter.kind, parameter.is_array)).collect();
    match shapes[..] {
        [(Buffer, _), (Count(..), false), (Handle("Datatype", _), false), ..] => {
            (Some("Data::new"), 3)
        }
        [(Buffer, _), (Count(..), true), (_, true), (Handle("Datatype", _), false), ..] => {
            (Some("BlockList::of_type"), 4)
        }
        [(Buffer, _), (Count(..), true), (_, true), (Handle("Datatype", _), true), ..] => {
            (Some("BlockList::of_types"), 4)
        }
        _ => (None, 1),
    }
}

/// The expression that gives a raw argument the type of its kind.
fn wrap(parameter: &Parameter, large: bool) -> String {
    let Parameter { name, kind, is_array, .. } = parameter;
    let pointer = format!("Pointer::new({name}, \"{name}\")");
    let wide = kind.rust_type(large) == "i64";
    match kind {
        Kind::Handle(_, object) if *is_array => format!("Handles::<{object}>::new({pointer})"),
        Kind::Handle(_, object) if is_value(parameter) => {
            format!("Handle::<{object}>::from_word({name})")
        }
        Kind::Handle(_, object) => format!("Out::<{object}>::new({pointer})"),
        Kind::Number(_) | Kind::Count(..) if *is_array => {
            format!("Integers::new({pointer}, {wide})")
        }
        Kind::Count(..) if is_value(parameter) => format!("Count::new({name}, {large})"),
        Kind::Number(_) | Kind::Pointer | Kind::Tool(_) if is_value(parameter) => name.clone(),
        Kind::Number(_) | Kind::Count(..) => format!("OutInt::new({pointer}, {wide})"),
        Kind::Pointer | Kind::Tool(_) => format!("OutPointer::new({pointer})"),
        Kind::Buffer => format!("Address::new({name})"),
        Kind::String if is_value(parameter) => format!("Text::new({pointer})"),
        Kind::String => format!("OutText::new({pointer})"),
        Kind::Status(_) => format!("Statuses::new({pointer})"),
        Kind::Callback(_) => format!("Callback::new({name}, {large})"),
        Kind::Spelled(_, "[][3]") => format!("Integers::new({pointer}, false)"),
        Kind::Spelled(..) | Kind::Variadic => format!("Texts::new({pointer})"),
    }
}
