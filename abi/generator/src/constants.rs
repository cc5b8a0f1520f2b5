//! Reads `constants.txt`, and writes its Rust form.

use crate::fortran::modules::HANDLE_TYPES;
use crate::{Face, NOTICE, Result, rows};

pub struct Constant {
    /// Without its prefix.
    pub name: String,
    /// The prefix is `MPIX_`, and not `MPI_`.
    pub is_extension: bool,
    pub c_type: String,
    values: [Value; 2],
}

pub enum Value {
    Absent,
    /// As the table spells it.
    Number(String),
    /// The contents of an exported variable.
    Variable(String),
    /// The address of this function.
    Function(String),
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
        _ => Value::Number(word.into()),
    };
    rows(table)
        .map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [name, c_type, standard, mpich] => Ok(Constant {
                name: name.trim_start_matches("MPIX_").into(),
                is_extension: name.starts_with("MPIX_"),
                c_type: c_type.into(),
                values: [value(standard), value(mpich)],
            }),
            _ => Err(format!("expected four columns in: {row}").into()),
        })
        .collect()
}

pub fn rust(constants: &[Constant]) -> String {
    let mut text =
        format!("// {NOTICE}\n\n//! The named constants of both faces, without their prefix.\n\n");
    text += "#![allow(dead_code)]\n\nuse crate::face::Constant;\n\n";
    for constant in constants {
        let [standard, mpich] = constant.values.each_ref().map(|value| match value {
            Value::Number(number) | Value::Variable(number) => number.as_str(),
            Value::Absent | Value::Function(_) => "Constant::ABSENT",
        });
        let (identifier, name) = (constant.identifier(), constant.c_name());
        text += &format!(
            "pub const {identifier}: Constant = Constant::new(\"{name}\", {standard}, {mpich});\n"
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
