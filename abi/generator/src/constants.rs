//! Reads `constants.txt`, and writes its Rust form.

use crate::fortran::modules::HANDLE_TYPES;
use crate::{Face, NOTICE, Result, rows};

pub struct Constant {
    /// Without its prefix.
    pub name: String,
    /// The prefix is `MPIX_`, and not `MPI_`.
    pub is_extension: bool,
    pub c_type: String,
    values: [Value; 3],
}

pub enum Value {
    Absent,
    /// As the table spells it.
    Number(String),
    /// The contents of an exported variable.
    Variable(String),
    /// The address of this function.
    Function(String),
    /// The address of an exported object, and the integer that stands for it in Fortran.
    Object(String, u32),
}

impl Constant {
    pub fn c_name(&self) -> String {
        format!("{}_{}", if self.is_extension { "MPIX" } else { "MPI" }, self.name)
    }

    pub fn on(&self, face: Face) -> &Value {
        &self.values[face as usize]
    }

    pub fn is_handle(&self) -> bool {
        self.c_type.strip_prefix("MPI_").is_some_and(|name| HANDLE_TYPES.contains(&name))
    }

    /// The library's own number for an object: its kind above the seven bits of its Fortran integer.
    pub fn number_of(&self, integer: u32) -> u32 {
        let kind = HANDLE_TYPES.iter().position(|name| self.c_type[4..] == **name);
        (kind.expect("only handles are objects") as u32 + 1) << 7 | integer
    }

    /// The list in which the library finds it by name.
    fn list(&self) -> Option<&'static str> {
        match self.c_type.as_str() {
            "MPI_Datatype" => Some("DATATYPES"),
            "MPI_Op" => Some("OPERATIONS"),
            _ => (self.name == "SUCCESS" || self.name.contains("ERR_")).then_some("ERROR_CLASSES"),
        }
    }

    /// Its name in Rust, where `2INT` would not do.
    fn identifier(&self) -> String {
        self.name.strip_prefix('2').map_or(self.name.clone(), |rest| format!("TWO_{rest}"))
    }
}

pub fn parse(table: &str) -> Result<Vec<Constant>> {
    let value = |word: &str| match word.split_at(1) {
        ("-", "") => Value::Absent,
        ("@", number) => Value::Variable(number.into()),
        ("&", name) => Value::Function(name.into()),
        _ => match word.split_once('=').and_then(|(name, it)| Some((name, it.parse().ok()?))) {
            Some((name, integer)) => Value::Object(name.into(), integer),
            None => Value::Number(word.into()),
        },
    };
    rows(table)
        .map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [name, c_type, standard, mpich, open_mpi] => Ok(Constant {
                name: name.trim_start_matches("MPIX_").into(),
                is_extension: name.starts_with("MPIX_"),
                c_type: c_type.into(),
                values: [value(standard), value(mpich), value(open_mpi)],
            }),
            _ => Err(format!("expected five columns in: {row}").into()),
        })
        .collect()
}

pub fn rust(constants: &[Constant]) -> String {
    let mut text =
        format!("// {NOTICE}\n\n//! The named constants of every face, without their prefix.\n\n");
    text += "#![allow(dead_code)]\n\nuse crate::face::Constant;\n\n";
    for constant in constants {
        let values = constant.values.each_ref().map(|value| match value {
            Value::Number(number) | Value::Variable(number) => number.clone(),
            Value::Object(_, integer) => format!("{:#x}", constant.number_of(*integer)),
            Value::Absent | Value::Function(_) => "Constant::ABSENT".into(),
        });
        let (identifier, name) = (constant.identifier(), constant.c_name());
        text += &format!(
            "pub const {identifier}: Constant = Constant::new(\"{name}\", [{}]);\n",
            values.join(", ")
        );
    }
    for list in ["DATATYPES", "OPERATIONS", "ERROR_CLASSES"] {
        let members: Vec<_> = constants
            .iter()
            .filter(|each| each.list() == Some(list))
            .map(Constant::identifier)
            .collect();
        text += &format!("\npub static {list}: &[Constant] = &[{}];\n", members.join(", "));
    }
    text
}
