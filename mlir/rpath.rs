//! The build script of each crate that links `nestfuse-mlir`: its binaries must find `libMLIR.so`.

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", std::env::var("DEP_NESTFUSE_SHIM_LIBRARIES")?);
    Ok(())
}
