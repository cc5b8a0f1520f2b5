//! Writes `mpif.h` and the source of the modules. They are long and depend on the face, so they
//! are made at installation and are not kept in the repository.

use std::collections::BTreeMap;

use super::{Binding, Routine};
use crate::Face;
use crate::constants::{Constant, Value};
use crate::functions::Parameter;
use crate::kind::{Direction, Kind};

pub const HANDLE_TYPES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];
/// The types and kinds that `MPI_Sizeof` takes.
const SIZED: [(&str, &[u8]); 5] = [
    ("character", &[1]),
    ("logical", &[1, 2, 4, 8]),
    ("integer", &[1, 2, 4, 8]),
    ("real", &[4, 8, 16]),
    ("complex", &[4, 8, 16]),
];

/// `mpif.h`, which is both fixed-form and free-form source.
pub fn header(face: Face, constants: &[Constant]) -> String {
    let declarations = numbers(face, constants) + &handles(face, constants, Binding::Classic);
    include_str!("../../templates/mpif.h")
        .replace("@CONSTANTS@\n", &declarations)
        .replace("@SENTINELS@\n", &face.sentinels())
}

pub fn modules(face: Face, constants: &[Constant], routines: &[Routine]) -> String {
    let status = face.status_components();
    let ignored = match face {
        Face::OpenMpi => ["mpi_fortran_status_ignore_", "mpi_fortran_statuses_ignore_"],
        _ => ["MPIR_F08_MPI_STATUS_IGNORE_OBJ", "MPIR_F08_MPI_STATUSES_IGNORE_OBJ"],
    };
    let (types, comparisons) =
        HANDLE_TYPES.map(handle_type).into_iter().unzip::<_, _, String, String>();
    let sized =
        || SIZED.iter().flat_map(|(name, kinds)| kinds.iter().map(move |kind| (name, kind)));
    let sizeof = |(name, kind)| {
        include_str!("../../templates/sizeof.f90")
            .replace("@NAME@", name)
            .replace("@KIND@", &format!("{kind}"))
    };
    let names: Vec<_> =
        sized().map(|(name, kind)| format!("    module procedure sizeof_{name}{kind}\n")).collect();
    [
        ("@CONSTANTS@\n", numbers(face, constants)),
        ("@SENTINELS@\n", face.sentinels()),
        ("@STATUS@", status.into()),
        ("@STATUS_IGNORE@", ignored[0].into()),
        ("@STATUSES_IGNORE@", ignored[1].into()),
        ("@TYPES@\n", types),
        ("@SIZEOF_NAMES@\n", names.concat()),
        ("@COMPARISONS@\n", comparisons),
        ("@SIZEOF@\n", sized().map(|(name, kind)| sizeof((name, kind))).collect()),
        ("@CLASSIC_HANDLES@\n", handles(face, constants, Binding::Classic)),
        ("@CLASSIC_ROUTINES@\n", interfaces(routines, Binding::Classic)),
        ("@F08_HANDLES@\n", handles(face, constants, Binding::F08)),
        ("@F08_ROUTINES@\n", interfaces(routines, Binding::F08) + &generics(routines)),
    ]
    .iter()
    .fold(include_str!("../../templates/modules.f90").into(), |text: String, (mark, part)| {
        text.replace(mark, part)
    })
}

impl Face {
    /// The components of `TYPE(MPI_Status)`, which is laid out as the C struct.
    fn status_components(self) -> &'static str {
        match self {
            Face::Standard => "MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal(5)",
            Face::Mpich => "count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR",
            Face::OpenMpi => "MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal(3)",
        }
    }

    /// The declarations of `MPI_BOTTOM` and its kin, and their common blocks.
    fn sentinels(self) -> String {
        let blocks = match self {
            Face::OpenMpi => include_str!("../../templates/common_openmpi.f90"),
            _ => include_str!("../../templates/common_mpich.f90"),
        };
        [include_str!("../../templates/sentinels.f90"), blocks].concat()
    }
}

/// A handle's top bit makes it negative.
fn value_of(constant: &Constant, face: Face) -> Option<i32> {
    let text = match constant.on(face) {
        Value::Number(text) => text,
        Value::Object(_, integer) => return Some(*integer as i32),
        _ => return None,
    };
    let hexadecimal =
        text.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    hexadecimal.map(|number| number as i32).or(text.parse().ok())
}

fn numbers(face: Face, constants: &[Constant]) -> String {
    let declare = |constant: &Constant| {
        let kind = match &*constant.c_type {
            "int"
                if !constant.name.starts_with("T_") && !constant.name.contains("NOTIFICATION") =>
            {
                ""
            }
            "MPI_Offset" => "(8)",
            _ => return None,
        };
        // C's limits count a terminating null.
        let null = i32::from(constant.name.starts_with("MAX_"));
        Some(format!(
            "      integer{kind}, parameter :: {} = {}\n",
            constant.c_name(),
            value_of(constant, face)? - null
        ))
    };
    constants.iter().filter_map(declare).collect()
}

fn handles(face: Face, constants: &[Constant], binding: Binding) -> String {
    let declare = |constant: &Constant| {
        let (Constant { name, c_type, .. }, value) = (constant, value_of(constant, face)?);
        Some(match binding {
            Binding::Classic => format!("      integer, parameter :: MPI_{name} = {value}\n"),
            Binding::F08 => {
                format!("  type({c_type}), parameter :: MPI_{name} = {c_type}({value})\n")
            }
        })
    };
    constants.iter().filter(|constant| constant.is_handle()).filter_map(declare).collect()
}

/// The type's declaration, and the procedures behind its operators.
fn handle_type(name: &str) -> (String, String) {
    let mut declaration =
        format!("  type, bind(c) :: MPI_{name}\n    integer(c_int) :: MPI_VAL\n  end type\n");
    let mut procedures = String::new();
    for (operator, word) in [("==", "equal"), ("/=", "differ")] {
        declaration += &format!(
            "  interface operator({operator})\n    module procedure {name}_{word}\n  end interface\n"
        );
        declaration += &format!("  private :: {name}_{word}\n");
        procedures += &format!(
            "  elemental logical function {name}_{word}(a, b)\n    type(MPI_{name}), intent(in) :: a, b\n"
        );
        procedures +=
            &format!("    {name}_{word} = a%MPI_VAL {operator} b%MPI_VAL\n  end function\n");
    }
    (declaration, procedures)
}

/// Both names get a whole interface. Given only `procedure(...)`, gfortran 12 passes no descriptors.
fn interfaces(routines: &[Routine], binding: Binding) -> String {
    let interface = |routine: &Routine, name: String, label: Option<String>| {
        let mut names: Vec<_> = routine.parameters().map(|it| it.name.as_str()).collect();
        let mut body: String = routine
            .parameters()
            .map(|it| declaration(routine, it, binding, label.is_some()))
            .collect();
        if routine.has_ierror() {
            names.push("ierror");
            body += &format!(
                "      integer{} :: ierror\n",
                if binding == Binding::F08 { ", optional" } else { "" }
            );
        }
        let unit = if routine.function.value.is_some() { "function" } else { "subroutine" };
        if let Some(kind) = &routine.function.value {
            body += &format!("      {} :: {name}\n", number_type(kind, false));
        }
        let bind = label.map_or(String::new(), |label| format!(" bind(c, name=\"{label}\")"));
        format!(
            "    {unit} {name}({}){bind}\n      import\n{body}    end {unit}\n",
            names.join(", ")
        )
    };
    let routines = routines.iter().filter(|routine| routine.is_in(binding));
    let all = routines.flat_map(|routine| {
        let specifics = routine.specifics(binding).into_iter().zip(routine.labels(binding));
        specifics.map(move |(name, label)| interface(routine, name, label))
    });
    format!("  interface\n{}  end interface\n", all.collect::<String>())
}

fn generics(routines: &[Routine]) -> String {
    let mut specifics = BTreeMap::<String, Vec<String>>::new();
    for routine in routines.iter().filter(|routine| routine.is_in(Binding::F08)) {
        for (prefix, specific) in ["MPI", "PMPI"].into_iter().zip(routine.specifics(Binding::F08)) {
            specifics
                .entry(format!("{prefix}{}_{}", routine.mark(), routine.generic()))
                .or_default()
                .push(specific);
        }
    }
    let generic = |(name, specifics): (String, Vec<String>)| {
        format!("  interface {name}\n    procedure {}\n  end interface\n", specifics.join(", "))
    };
    specifics.into_iter().map(generic).collect()
}

fn number_type(kind: &Kind, large: bool) -> &'static str {
    match &*kind.c_type(large) {
        "MPI_Aint" => "integer(MPI_ADDRESS_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "double" => "double precision",
        _ => "integer",
    }
}

/// Results get no intent: some calls leave them as they are, and sentinels stand in for others.
fn declaration(
    routine: &Routine,
    parameter: &Parameter,
    binding: Binding,
    is_bound: bool,
) -> String {
    let Parameter { name, direction, kind, is_array, word, .. } = parameter;
    let (large, is_f08) = (routine.function.large, binding == Binding::F08);
    let anything = format!(
        "      !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n      type(*), dimension(*) :: {name}\n      !DIR$ IGNORE_TKR {name}\n"
    );
    let list = if *is_array { "(*)" } else { "" };
    let (fortran_type, shape) = match kind {
        Kind::Buffer if !parameter.is_choice() => ("logical".into(), ""),
        Kind::Buffer if is_bound => ("type(*), asynchronous".into(), "(..)"),
        Kind::Buffer if is_f08 => ("type(*)".into(), "(..)"),
        Kind::Buffer => return anything,
        Kind::Pointer if *direction == Direction::In => {
            return format!("      integer(MPI_ADDRESS_KIND) :: {name}\n");
        }
        // An address-sized integer, a Cray pointer or a `TYPE(C_PTR)`.
        Kind::Pointer if !is_f08 => return anything,
        Kind::Pointer => ("type(c_ptr)".into(), ""),
        Kind::Number(_) if word == "flag" => ("logical".into(), list),
        Kind::Handle(handle, _) if is_f08 => (format!("type(MPI_{handle})"), list),
        Kind::String => ("character(*)".into(), ""),
        Kind::Status(_) if word == "f08_status" || (is_f08 && word == "status") => {
            ("type(MPI_Status)".into(), list)
        }
        Kind::Status(_) if *is_array => ("integer".into(), "(MPI_STATUS_SIZE, *)"),
        Kind::Status(_) => ("integer".into(), "(MPI_STATUS_SIZE)"),
        Kind::Callback(_) if is_f08 => {
            return format!("      procedure({}) :: {name}\n", kind.c_type(large));
        }
        Kind::Callback(_) => return format!("      external :: {name}\n"),
        Kind::Spelled("char *", _) => ("character(*)".into(), "(*)"),
        Kind::Spelled("char **", _) => ("character(*)".into(), "(count, *)"),
        Kind::Spelled(..) => ("integer".into(), "(3, *)"),
        _ => (number_type(kind, large).into(), list),
    };
    let intent = if *direction == Direction::In && !name.ends_with("location") {
        ", intent(in)"
    } else {
        ""
    };
    format!("      {fortran_type}{intent} :: {name}{shape}\n")
}
