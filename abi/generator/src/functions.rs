//! Reads `functions.txt`, and spells out the functions that each row stands for.

use crate::kind::{Direction, Kind};
use crate::{Face, Result, rows};

#[derive(Clone)]
pub struct Chapter {
    pub module: String,
    pub title: String,
    pub functions: Vec<Function>,
}

impl Chapter {
    pub fn on(&self, face: Face) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(move |function| function.is_on(face))
    }
}

#[derive(Clone, Default)]
pub struct Function {
    /// Without its prefix.
    pub name: String,
    /// The prefix is `MPIX_`, and not `MPI_`.
    pub is_extension: bool,
    pub parameters: Vec<Parameter>,
    /// What it returns, if not an error code.
    pub value: Option<Kind>,
    /// Whose error handler hears of a failure.
    pub on: String,
    pub body: String,
    pub form: Option<Form>,
    /// The faces that have it, unless all do.
    pub faces: Vec<Face>,
    /// It is the large-count twin of the function before it.
    pub large: bool,
}

impl Function {
    pub fn is_on(&self, face: Face) -> bool {
        self.faces.is_empty() || self.faces.contains(&face)
    }

    pub fn c_name(&self) -> String {
        format!("{}_{}", if self.is_extension { "MPIX" } else { "MPI" }, self.name)
    }
}

/// Which of a collective's three functions this is.
#[derive(Clone, Copy)]
pub enum Form {
    Blocking,
    Immediate,
    Persistent,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub direction: Direction,
    pub kind: Kind,
    pub is_array: bool,
    /// The kind as the table spells it, and an array's length.
    pub word: String,
    pub length: String,
}

pub fn parse(table: &str) -> Result<Vec<Chapter>> {
    let mut chapters = Vec::new();
    for row in rows(table) {
        if let Some((module, title)) =
            row.strip_prefix('[').and_then(|heading| heading.split_once("] "))
        {
            chapters.push(Chapter {
                module: module.into(),
                title: title.into(),
                functions: Vec::new(),
            });
            continue;
        }
        let chapter = chapters.last_mut().ok_or("the table must begin with a chapter")?;
        let function = parse_function(row).map_err(|error| format!("{error} in: {row}"))?;
        for plain in forms(function)? {
            let has_twin = plain.parameters.iter().any(|parameter| parameter.kind.has_large_form());
            let twin = has_twin.then(|| Function {
                name: format!("{}_c", plain.name),
                large: true,
                ..plain.clone()
            });
            chapter.functions.extend([plain].into_iter().chain(twin));
        }
    }
    Ok(chapters)
}

fn parse_function(row: &str) -> Result<Function> {
    let (name, rest) = row.split_once('(').ok_or("no `(`")?;
    let (parameters, clauses) = rest.split_once(')').ok_or("no `)`")?;
    let (name, is_extension) =
        name.strip_prefix("MPIX_").map_or((name, false), |rest| (rest, true));
    let mut function = Function {
        name: name.into(),
        is_extension,
        parameters: parameters
            .split_terminator(", ")
            .map(parse_parameter)
            .collect::<Result<_>>()?,
        body: name.to_lowercase(),
        ..Function::default()
    };
    for clause in clauses.split_whitespace().collect::<Vec<_>>().chunks(2) {
        match *clause {
            ["->", kind] => function.value = Some(Kind::parse(kind)?),
            ["on", object] => function.on = object.into(),
            ["body", body] => function.body = body.into(),
            ["forms", "all"] => function.form = Some(Form::Blocking),
            ["face", names] => {
                function.faces = names.split(',').map(Face::parse).collect::<Result<_>>()?
            }
            _ => return Err(format!("unknown clause `{}`", clause.join(" ")).into()),
        }
    }
    Ok(function)
}

fn parse_parameter(text: &str) -> Result<Parameter> {
    let (name, description) = text.split_once(": ").unwrap_or((text, text));
    let (direction, kind) = match description.split_once(' ') {
        Some(("out", kind)) => (Direction::Out, kind),
        Some(("inout", kind)) => (Direction::InOut, kind),
        _ => (Direction::In, description),
    };
    let (word, length) = kind.trim_end_matches(']').split_once('[').unwrap_or((kind, ""));
    let (kind, is_array) = (Kind::parse(word)?, !length.is_empty());
    Ok(Parameter {
        name: name.into(),
        direction,
        kind,
        is_array,
        word: word.into(),
        length: length.into(),
    })
}

fn forms(blocking: Function) -> Result<Vec<Function>> {
    if blocking.form.is_none() {
        return Ok(vec![blocking]);
    }
    let (info, request) = (parse_parameter("info")?, parse_parameter("request: out request")?);
    let variant = |name: String, form: Form, further: &[Parameter]| Function {
        name,
        form: Some(form),
        parameters: [&blocking.parameters, further].concat(),
        ..blocking.clone()
    };
    let immediate = variant(
        format!("I{}", blocking.name.to_lowercase()),
        Form::Immediate,
        std::slice::from_ref(&request),
    );
    let persistent = variant(format!("{}_init", blocking.name), Form::Persistent, &[info, request]);
    Ok(vec![blocking, immediate, persistent])
}
