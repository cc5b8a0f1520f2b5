//! Writes `docs/functions.md`. A function's state is whether its body exists.

use crate::bodies::Bodies;
use crate::functions::Chapter;
use crate::{Face, NOTICE};

const INTRODUCTION: &str = "\
# C functions

Each function is exported together with its `PMPI_` twin. One marked *unsupported* raises
`MPI_ERR_UNSUPPORTED_OPERATION`. [The C interface](c.md) describes the two faces.
";

pub fn write(chapters: &[Chapter], bodies: &Bodies) -> String {
    let mut text = format!("<!-- {NOTICE} -->\n\n{INTRODUCTION}");
    for chapter in chapters {
        text += &format!("\n## {}\n\n| Function | State |\n| --- | --- |\n", chapter.title);
        for function in chapter.functions.iter().filter(|function| !function.large) {
            let has_twin =
                function.parameters.iter().any(|parameter| parameter.kind.has_large_form());
            let twin = if has_twin { ", `_c`" } else { "" };
            let face = match function.face {
                None => "",
                Some(Face::Standard) => " (standard face)",
                Some(Face::Mpich) => " (MPICH face)",
            };
            let state =
                if bodies.contains_key(&function.body) { "implemented" } else { "*unsupported*" };
            text += &format!("| `MPI_{}`{twin}{face} | {state} |\n", function.name);
        }
    }
    text
}
