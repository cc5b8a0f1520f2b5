//! Writes the Rust functions that Fortran calls. Each converts its arguments and calls a C entry.

use super::{Binding, Routine};
use crate::constants::{Constant, Value};
use crate::functions::{Form, Parameter};
use crate::kind::{Direction, Kind};
use crate::{Face, NOTICE};

/// These use no more of their buffers than the first element.
const NEED_ONLY_AN_ADDRESS: [&str; 5] =
    ["Get_address", "Free_mem", "Win_detach", "Fetch_and_op", "Compare_and_swap"];
/// In these, blanks at the start count.
const KEEP_LEADING_BLANKS: [&str; 4] = ["comm_name", "type_name", "win_name", "string"];

pub fn write(routines: &[Routine]) -> String {
    let mut text = format!(
        "// {NOTICE}\n\n//! Every routine, under its names in each binding.\n\nuse super::*;\n\n"
    );
    for routine in routines {
        let mut variants: Vec<(Vec<String>, String)> = Vec::new();
        for binding in [Binding::Classic, Binding::F08].into_iter().filter(|&it| routine.is_in(it))
        {
            let (names, work) = (routine.specifics(binding), work(routine, binding));
            match variants.last_mut() {
                Some((earlier, same)) if *same == work => earlier.extend(names),
                _ => variants.push((names.into(), work)),
            }
        }
        for (names, work) in variants {
            let (call, names) = (routine.function.c_name(), names.join("_ "));
            text += &format!(
                "routine! {{ \"{call}\" [{names}_] {} {{ {work} }} }}\n",
                signature(routine)
            );
        }
        text.extend(forwarders(routine));
    }
    text
}

/// The `bind(c)` procedures, each of which goes on to its namesake.
fn forwarders(routine: &Routine) -> Vec<String> {
    let buffers = routine.parameters().filter(|it| it.is_choice()).map(|it| it.name.as_str());
    let (buffers, mut lines) = (buffers.collect::<Vec<_>>().join(" "), Vec::new());
    for binding in [Binding::Classic, Binding::F08].into_iter().filter(|&it| routine.is_in(it)) {
        for (twin, label) in routine.labels(binding).into_iter().enumerate() {
            let Some(label) = label else { continue };
            let name = |binding| format!("{}_", routine.specifics(binding)[twin]);
            let plain = match binding {
                Binding::Classic => format!(" if contiguous {}", name(binding)),
                Binding::F08 => String::new(),
            };
            let (signature, described) = (signature(routine), name(Binding::F08));
            lines.push(format!(
                "forward! {{ {label} [{buffers}] {signature} => {described}{plain} }}\n"
            ));
        }
    }
    lines
}

/// The names that other compilers give the routines of `mpif.h`, and those that MPICH has given
/// the large-count routines in its later versions.
pub fn spellings(face: Face, routines: &[Routine]) -> String {
    let is_wanted = |it: &&Routine| face == Face::Mpich || it.is_in(Binding::Classic);
    let row = |routine: &Routine| {
        let (names, spell): (_, fn(&String) -> String) = match routine.is_in(Binding::Classic) {
            true => (routine.specifics(Binding::Classic), |name| {
                format!("{} {name} {name}__", name.to_uppercase())
            }),
            false => (routine.specifics(Binding::F08), |name| {
                name.replace("_f08", "_c_f08").replace("_large", "_")
            }),
        };
        format!("    {}_: {};\n", names[1], names.each_ref().map(spell).join(" "))
    };
    format!(
        "\ntransom_abi::fortran_aliases! {{\n{}}}\n",
        routines.iter().filter(is_wanted).map(row).collect::<String>()
    )
}

/// The handles that programs built with MPICH's `mpi_f08` module import as variables.
pub fn mpich_handles(constants: &[Constant]) -> String {
    let handle = |constant: &Constant| match constant.on(Face::Mpich) {
        Value::Number(number) if constant.is_handle() => {
            Some(format!("    \"{}\" {number}\n", constant.name.to_lowercase()))
        }
        _ => None,
    };
    format!(
        "\ntransom_abi::fortran_handles! {{\n    \"__mpi_f08_compile_constants_MOD_mpi_\":\n{}}}\n",
        constants.iter().filter_map(handle).collect::<String>()
    )
}

fn signature(routine: &Routine) -> String {
    let names = routine.parameters().map(|it| it.name.clone());
    let ierror = routine.has_ierror().then(|| "ierror".to_owned());
    let lengths =
        routine.parameters().filter(|it| it.is_text()).map(|it| format!("{}_len", it.name));
    let all: Vec<_> = names.chain(ierror).chain(lengths).collect();
    let result = routine.function.value.as_ref().map_or("()", |kind| kind.rust_type(false));
    format!("({}) -> {result}", all.join(" "))
}

fn work(routine: &Routine, binding: Binding) -> String {
    let parameters: Vec<_> = routine.parameters().collect();
    let mut arguments: Vec<_> =
        parameters.iter().map(|it| argument(routine, it, binding)).collect();
    let (mut before, mut is_staged) = (String::new(), false);
    for (index, parameter) in parameters.iter().enumerate() {
        if binding == Binding::Classic || !parameter.is_choice() {
            continue;
        }
        let (name, call) = (&parameter.name, &routine.function.name);
        let is_triple = matches!(
            parameters[index + 1..],
            [
                Parameter { kind: Kind::Count(..), .. },
                Parameter { kind: Kind::Handle("Datatype", _), .. },
                ..
            ]
        );
        arguments[index] = if NEED_ONLY_AN_ADDRESS.contains(&&**call) || call.ends_with("_end") {
            format!("section({name}).start()")
        } else if matches!(routine.chapter, "collectives" | "datatypes") {
            is_staged = true;
            format!("staging.add({name}, {})?", parameter.direction != Direction::In)
        } else if is_triple {
            let (count, datatype) = (&arguments[index + 1], &arguments[index + 2]);
            before += &format!("let {name} = Typed::new({name}, {count}, {datatype})?; ");
            (arguments[index + 1], arguments[index + 2]) =
                (format!("{name}.count"), format!("{name}.datatype"));
            format!("{name}.address")
        } else {
            format!("section({name}).contiguous(\"{name}\")?")
        };
    }
    let mut call = format!("{}({})", routine.entry(), arguments.join(", "));
    if is_staged {
        let request = match routine.function.form {
            Some(Form::Immediate | Form::Persistent) => "Some(request)",
            Some(Form::Blocking) | None => "None",
        };
        call = format!(
            "attempt(CALL, {}, || staged({request}, |staging| Ok({call})))",
            blame(routine)
        );
    } else if call.contains('?') || !before.is_empty() {
        call = format!("attempt(CALL, {}, || {{ {before}Ok({call}) }})", blame(routine));
    }
    match &routine.function.value {
        Some(_) => call,
        None if routine.has_ierror() => format!("give(ierror, {call})"),
        None => format!("{call};"),
    }
}

fn blame(routine: &Routine) -> String {
    match routine.parameters().find(|it| it.name == routine.function.on) {
        Some(Parameter { name, kind: Kind::Handle(_, object), .. }) => {
            format!("blame::<{object}>({name})")
        }
        _ => "Blame::Process".into(),
    }
}

/// The C argument for a Fortran one. Temporaries convert results back when the statement ends.
fn argument(routine: &Routine, parameter: &Parameter, binding: Binding) -> String {
    let Parameter { name, direction, kind, is_array, word, length } = parameter;
    let is_in = *direction == Direction::In;
    match kind {
        Kind::Number(_) if word == "weight" => format!("edge_weights({name})"),
        Kind::Number(_) if word == "index" && *is_array => {
            format!("Indices::many({name}, outcount).address()")
        }
        Kind::Number(_) if word == "index" => format!("Indices::one({name}).address()"),
        Kind::Number(_) if name == "array_of_errcodes" => format!("error_codes({name})"),
        Kind::Number(_) if name == "buflen" || name == "pset_len" => {
            format!("TextLength::new({name}).address()")
        }
        Kind::Number(_) | Kind::Count(..) if is_in && !is_array => {
            format!(
                "{}({name})",
                if kind.rust_type(routine.function.large) == "i64" { "long" } else { "int" }
            )
        }
        Kind::Handle(_, object) if *is_array => {
            let peers = match (routine.function.name.to_lowercase().contains("neighbor"), &**name) {
                (true, "sendtypes") => "degrees(comm)[1]",
                (true, _) => "degrees(comm)[0]",
                (false, "sendtypes") if binding == Binding::F08 => {
                    "peers(comm, section(sendbuf).start())"
                }
                (false, "sendtypes") => "peers(comm, choice(sendbuf))",
                (false, _) => "peers(comm, 0)",
            };
            let width = routine
                .parameters()
                .find(|it| it.name == *length)
                .map(|it| argument(routine, it, binding));
            format!(
                "HandleList::<{object}>::new({name}, {}).address()",
                width.unwrap_or(peers.into())
            )
        }
        Kind::Handle(_, object) if is_in => format!("word::<{object}>({name})"),
        Kind::Handle(_, object) => format!("HandlePlace::<{object}>::new({name}).address()"),
        Kind::Buffer if parameter.is_choice() => format!("choice({name})"),
        Kind::Pointer if name == "buffer_addr" => {
            format!("Detached::new({name}, {}).address()", binding == Binding::F08)
        }
        Kind::String if is_in => {
            format!(
                "InText::new({name}, {name}_len, {}).address()",
                !KEEP_LEADING_BLANKS.contains(&&**name)
            )
        }
        Kind::String => format!("TextPlace::new({name}, {name}_len).address()"),
        Kind::Status(_) => format!("statuses({name})"),
        Kind::Spelled(..) if name == "argv" => {
            format!("Words::arguments({name}, {name}_len).address()")
        }
        Kind::Spelled("char *", _) => {
            format!("Words::commands({name}, {name}_len, int(count)).address()")
        }
        Kind::Spelled("char **", _) => {
            format!("Words::lists({name}, {name}_len, int(count)).address()")
        }
        _ => name.clone(),
    }
}
