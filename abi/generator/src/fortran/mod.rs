//! The Fortran bindings (chapter 19): which routines there are, and what each is called.

pub mod modules;
pub mod routines;

use crate::Face;
use crate::entries::entry_name;
use crate::functions::{Chapter, Function, Parameter};
use crate::kind::Kind;

/// Parts of the names of functions that only C has.
const ONLY_IN_C: [&str; 6] = ["_c2f", "_f2c", "_f082c", "_toint", "_fromint", "T_"];
/// The routines of MPI-1 that `mpi_f08` never had.
const NOT_IN_F08: &str = "Address Attr_delete Attr_get Attr_put Errhandler_create Errhandler_get Errhandler_set \
    Keyval_create Keyval_free Type_extent Type_hindexed Type_hvector Type_lb Type_struct Type_ub";

/// A way to call MPI from Fortran.
#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    /// `mpif.h` and `use mpi`, whose handles are integers.
    Classic,
    F08,
}

pub struct Routine<'a> {
    pub function: &'a Function,
    pub chapter: &'a str,
}

/// The routines of the C `chapters`, with those of `overrides` in place of their namesakes.
pub fn routines<'a>(chapters: &'a [Chapter], overrides: &'a Chapter) -> Vec<Routine<'a>> {
    let of = |chapter: &'a Chapter| {
        chapter.functions.iter().map(|function| Routine { function, chapter: &chapter.module })
    };
    let is_kept = |Routine { function, chapter }: &Routine| {
        let is_partitioned = function.parameters.iter().any(|it| it.name == "partitions");
        !((function.is_extension && *chapter != "faults")
            || ONLY_IN_C.iter().any(|part| function.name.contains(part))
            || (is_partitioned && !function.is_on(Face::Standard))
            || overrides.functions.iter().any(|other| other.name == function.name))
    };
    let mut routines: Vec<_> =
        chapters.iter().flat_map(of).filter(is_kept).chain(of(overrides)).collect();
    // An address and a count are the same kind of integer, so some twins do not differ.
    routines.dedup_by(|twin, plain| twin.function.large && twin.widths() == plain.widths());
    routines
}

impl Routine<'_> {
    pub fn entry(&self) -> String {
        format!("{}::{}", self.chapter, entry_name(self.function))
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.function.parameters.iter().filter(|parameter| parameter.kind != Kind::Variadic)
    }

    fn widths(&self) -> Vec<String> {
        let width = |it: &Parameter| match it.kind {
            Kind::Callback(_) => it.kind.c_type(self.function.large),
            _ => it.kind.rust_type(self.function.large).into(),
        };
        self.parameters().map(width).collect()
    }

    /// What follows `MPI` in its name.
    pub fn mark(&self) -> &'static str {
        if self.function.is_extension { "X" } else { "" }
    }

    pub fn has_ierror(&self) -> bool {
        self.function.value.is_none() && self.function.name != "Pcontrol"
    }

    /// Whether its buffers are used after it has returned.
    fn keeps_buffers(&self) -> bool {
        self.chapter == "windows"
            || ["_begin", "_end", "attach"].iter().any(|part| self.function.name.contains(part))
            || self.parameters().any(|it| it.name == "request")
    }

    /// The binding labels of its two specific procedures, where they are `bind(c)`.
    ///
    /// Only for those does gfortran pass a section such as `p%mass` as it lies, and not a copy.
    /// They refuse some arguments that the others take, so there are as few as can be: a profiler
    /// for `use mpi` hands on a buffer of no type and unknown size.
    fn labels(&self, binding: Binding) -> [Option<String>; 2] {
        let is_f08 = binding == Binding::F08;
        let needs_place = self.keeps_buffers() || (is_f08 && self.function.name == "Get_address");
        let is_bound = needs_place && self.parameters().any(Parameter::is_choice);
        let [plain, profiled] = self.specifics(binding).map(|name| format!("transom_{name}"));
        [is_bound.then_some(plain), (is_bound && is_f08).then_some(profiled)]
    }

    pub fn is_in(&self, binding: Binding) -> bool {
        match binding {
            Binding::Classic => !self.function.name.ends_with("_c"),
            Binding::F08 => !NOT_IN_F08.split_whitespace().any(|name| name == self.function.name),
        }
    }

    /// The name by which `mpi_f08` knows it, without `MPI_`. A generic cannot choose by a callback's type.
    pub fn generic(&self) -> &str {
        let has_callback = self.parameters().any(|it| matches!(it.kind, Kind::Callback(_)));
        let name = &self.function.name;
        name.strip_suffix("_c").filter(|_| !has_callback).unwrap_or(name)
    }

    /// The names of its specific procedure and of that one's profiling twin. They are MPICH's,
    /// so that programs built with its modules run.
    pub fn specifics(&self, binding: Binding) -> [String; 2] {
        let (name, x) = (self.function.name.to_lowercase(), self.mark().to_lowercase());
        if binding == Binding::Classic {
            return [format!("mpi{x}_{name}"), format!("pmpi{x}_{name}")];
        }
        let (name, large) = name.strip_suffix("_c").map_or((&*name, ""), |plain| (plain, "_large"));
        let suffix = if self.parameters().any(Parameter::is_choice) { "f08ts" } else { "f08" };
        ["mpi", "pmpir"].map(|prefix| format!("{prefix}{x}_{name}_{suffix}{large}"))
    }
}

impl Parameter {
    /// Whether it takes data of any type and rank.
    pub fn is_choice(&self) -> bool {
        self.kind == Kind::Buffer && !self.name.starts_with("logical_")
    }

    /// Whether its length is passed after all other arguments.
    fn is_text(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Spelled("char *" | "char **", _))
    }
}
