//! Programs that the safe API must refuse, each for the reason in the `.stderr` file beside it.
//!
//! After a change of wording, write those files again with `TRYBUILD=overwrite`.

#[test]
#[rustversion::attr(not(stable(1.95)), ignore = "other compilers word their errors differently")]
fn unsound_programs_do_not_compile() {
    let cases = trybuild::TestCases::new();
    for name in ["borrows", "claims", "types"] {
        cases.compile_fail(format!("tests/refused/{name}.rs"));
    }
}
