//! Writes `docs/functions.md`.

use crate::functions::Chapter;
use crate::{Face, NOTICE};

const INTRODUCTION: &str = "\
# C functions

Each function is exported together with its `PMPI_` twin; `_c` marks those with a large-count
form. [The C interface](c.md) describes the three faces.
";

pub fn write(chapters: &[Chapter]) -> String {
    let mut text = format!("<!-- {NOTICE} -->\n\n{INTRODUCTION}");
    for chapter in chapters {
        text += &format!("\n## {}\n\n", chapter.title);
        for function in chapter.functions.iter().filter(|function| !function.large) {
            let has_twin =
                function.parameters.iter().any(|parameter| parameter.kind.has_large_form());
            let twin = if has_twin { ", `_c`" } else { "" };
            let face = match function.faces[..] {
                [] => "",
                _ if chapter.module == "handles" => " (a macro on the standard face)",
                [Face::Standard] => " (standard face)",
                [Face::Mpich] => " (MPICH face)",
                [Face::OpenMpi] => " (Open MPI face)",
                _ => " (MPICH and Open MPI faces)",
            };
            text += &format!("- `{}`{twin}{face}\n", function.c_name());
        }
    }
    text
}
