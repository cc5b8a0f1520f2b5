//! Gives the library the name that programs record when they link to it.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi.so.40");
    println!("cargo::rerun-if-changed=build.rs");
}
