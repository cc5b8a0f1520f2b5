//! The kinds of parameter, and how each is spelled in C.

use crate::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// A number with one C type. The table tells flags, indices and weights apart for Fortran's sake.
    Number(&'static str),
    /// A number with one C type in the plain function and another in its large-count twin.
    Count(&'static str, &'static str),
    /// An opaque object: its C type without `MPI_`, and its Rust type.
    Handle(&'static str, &'static str),
    /// Memory of any type.
    Buffer,
    /// An address that MPI only hands on, or hands out.
    Pointer,
    String,
    /// A status, by the C type that its pointer points to. Fortran's forms have the same layout.
    Status(&'static str),

    /// A function type, by name.
    Callback(String),
    /// A pointer-sized handle of the tool interface, by name.
    Tool(String),
    /// A pointer that has one spelling whatever its direction: what stands before and after the name.
    Spelled(&'static str, &'static str),
    /// `...`
    Variadic,
}

/// The callbacks that have a large-count twin.
const LARGE_CALLBACKS: [&str; 2] = ["MPI_User_function", "MPI_Datarep_conversion_function"];

impl Kind {
    pub fn parse(word: &str) -> Result<Kind> {
        Ok(match word {
            "int" | "flag" | "rank" | "tag" | "index" | "weight" => Kind::Number("int"),
            "aint" => Kind::Number("MPI_Aint"),
            "offset" => Kind::Number("MPI_Offset"),
            "large" => Kind::Number("MPI_Count"),
            "fint" => Kind::Number("MPI_Fint"),
            "double" => Kind::Number("double"),
            "MPI_T_cb_safety" => Kind::Number("MPI_T_cb_safety"),
            "MPI_T_source_order" => Kind::Number("MPI_T_source_order"),
            "count" => Kind::Count("int", "MPI_Count"),
            "displ" => Kind::Count("int", "MPI_Aint"),
            "extent" => Kind::Count("MPI_Aint", "MPI_Count"),
            "comm" => Kind::Handle("Comm", "Comm"),
            "datatype" => Kind::Handle("Datatype", "Type"),
            "errhandler" => Kind::Handle("Errhandler", "Errhandler"),
            "file" => Kind::Handle("File", "File"),
            "group" => Kind::Handle("Group", "Group"),
            "info" => Kind::Handle("Info", "InfoObject"),
            "message" => Kind::Handle("Message", "Message"),
            "op" => Kind::Handle("Op", "Operation"),
            "request" => Kind::Handle("Request", "Request"),
            "session" => Kind::Handle("Session", "Session"),
            "win" => Kind::Handle("Win", "Win"),
            "buffer" => Kind::Buffer,
            "pointer" | "attribute" => Kind::Pointer,
            "string" => Kind::String,
            "status" => Kind::Status("MPI_Status"),
            "f_status" => Kind::Status("MPI_Fint"),
            "f08_status" => Kind::Status("MPI_F08_status"),
            "strings" => Kind::Spelled("char *", "[]"),
            "string_lists" => Kind::Spelled("char **", "[]"),
            "range" => Kind::Spelled("int ", "[][3]"),
            "..." => Kind::Variadic,
            _ if word.ends_with("_function") => Kind::Callback(word.into()),
            _ if word.starts_with("MPI_T_") => Kind::Tool(word.into()),
            _ => return Err(format!("unknown kind `{word}`").into()),
        })
    }

    pub fn has_large_form(&self) -> bool {
        match self {
            Kind::Callback(name) => LARGE_CALLBACKS.contains(&name.as_str()),
            _ => matches!(self, Kind::Count(..)),
        }
    }

    /// The C type of one value.
    pub fn c_type(&self, large: bool) -> String {
        match self {
            Kind::Count(_, wide) if large => wide.to_string(),
            Kind::Number(name) | Kind::Count(name, _) | Kind::Spelled(name, _) => name.to_string(),
            Kind::Handle(name, _) => format!("MPI_{name}"),
            Kind::Buffer | Kind::Pointer => "void".into(),
            Kind::String => "char".into(),
            Kind::Status(name) => name.to_string(),
            Kind::Callback(name) if large && self.has_large_form() => format!("{name}_c"),
            Kind::Callback(name) | Kind::Tool(name) => name.clone(),
            Kind::Variadic => "...".into(),
        }
    }

    /// The Rust type of one value, as the C calling convention passes it.
    pub fn rust_type(&self, large: bool) -> &'static str {
        match self {
            Kind::Number(_) | Kind::Count(..) => match self.c_type(large).as_str() {
                "MPI_Aint" | "MPI_Offset" | "MPI_Count" => "i64",
                "double" => "f64",
                _ => "i32",
            },
            _ => "usize",
        }
    }
}
