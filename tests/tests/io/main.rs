//! Files, between real processes and on every back end.

mod access;
mod faults;
mod model;
mod safe;
mod settings;
mod support;

#[test]
fn through_c() {
    transom_tests::run_on_both_abis("files", &[1, 3]);
}
