//! Writes `mpi.h`: a face's types from its template, then constants, callbacks and prototypes.

use crate::constants::{Constant, Value};
use crate::functions::{Chapter, Function, Parameter};
use crate::kind::{Direction, Kind};
use crate::{Face, NOTICE};

const ENUMS: [&str; 2] = ["MPI_T_cb_safety", "MPI_T_source_order"];

pub fn write(face: Face, constants: &[Constant], chapters: &[Chapter]) -> String {
    let template = match face {
        Face::Standard => include_str!("../templates/standard.h"),
        Face::Mpich => include_str!("../templates/mpich.h"),
        Face::OpenMpi => include_str!("../templates/openmpi.h"),
    };
    let mut text: String =
        constants.iter().filter_map(|constant| definition(constant, face)).collect();
    for name in ENUMS {
        text += &format!(
            "\ntypedef enum {name} {{\n{}\n}} {name};\n",
            enumerators(name, constants, face).join(",\n")
        );
    }
    text += concat!("\n", include_str!("../templates/callbacks.h"));
    for chapter in chapters {
        text += &format!("\n/* {} */\n", chapter.title);
        text.extend(chapter.on(face).map(prototypes));
    }
    let functions = chapters.iter().flat_map(|chapter| &chapter.functions);
    let conversions: String = functions.filter_map(conversion).collect();
    let text = template.replace("@DECLARATIONS@\n", &text).replace("@CONVERSIONS@\n", &conversions);
    format!("/* {NOTICE} */\n\n{text}")
}

/// The standard face's macros for a function that converts to or from Fortran.
fn conversion(function: &Function) -> Option<String> {
    let name = function.c_name();
    let substitute = match &*function.body {
        _ if function.is_on(Face::Standard) => return None,
        "toint" => name.replace("c2f", "toint"),
        "fromint" => name.replace("f2c", "fromint"),
        "status_convert" => "transom_copy_status".into(),
        _ => return None,
    };
    let twin = substitute.replace("MPI_", "PMPI_");
    Some(format!("#define {name} {substitute}\n#define P{name} {twin}\n"))
}

fn definition(constant: &Constant, face: Face) -> Option<String> {
    let (name, c_type) = (constant.c_name(), &constant.c_type);
    Some(match constant.on(face) {
        _ if ENUMS.contains(&c_type.as_str()) => return None,
        Value::Absent => return None,
        Value::Number(number) if c_type == "int" && number.starts_with('-') => {
            format!("#define {name} ({number})\n")
        }
        Value::Number(number) if c_type == "int" => format!("#define {name} {number}\n"),
        Value::Number(value) | Value::Function(value) => {
            format!("#define {name} (({c_type}){value})\n")
        }
        Value::Object(object, _) => format!(
            "extern struct transom_object {object};\n#define {name} (({c_type})(void *)&{object})\n"
        ),
        Value::Variable(_) => format!("extern {c_type} const {name};\n"),
    })
}

fn enumerators(c_type: &str, constants: &[Constant], face: Face) -> Vec<String> {
    let enumerator = |constant: &Constant| match constant.on(face) {
        Value::Number(number) if constant.c_type == c_type => {
            Some(format!("    MPI_{} = {number}", constant.name))
        }
        _ => None,
    };
    constants.iter().filter_map(enumerator).collect()
}

fn prototypes(function: &Function) -> String {
    let result = function.value.as_ref().map_or("int".into(), |kind| kind.c_type(false));
    let parameters: Vec<_> =
        function.parameters.iter().map(|each| declaration(each, function.large)).collect();
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    ["", "P"]
        .map(|prefix| format!("{result} {prefix}{}({parameters});\n", function.c_name()))
        .concat()
}

fn declaration(parameter: &Parameter, large: bool) -> String {
    let Parameter { name, direction, kind, is_array, .. } = parameter;
    let c_type = kind.c_type(large);
    let qualifier = if *direction == Direction::In { "const " } else { "" };
    match kind {
        Kind::Variadic => c_type,
        Kind::Spelled(before, after) => format!("{before}{name}{after}"),
        // A pointer and not an array, or GCC warns when it is given MPI_STATUSES_IGNORE or MPI_UNWEIGHTED.
        _ if *is_array => format!("{qualifier}{c_type} *{name}"),
        Kind::Buffer | Kind::String | Kind::Status(_) => format!("{qualifier}{c_type} *{name}"),
        Kind::Pointer | Kind::Callback(_) => format!("{c_type} *{name}"),
        _ if *direction == Direction::In => format!("{c_type} {name}"),
        _ => format!("{c_type} *{name}"),
    }
}
