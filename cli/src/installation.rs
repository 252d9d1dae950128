//! `nestfuse plugin-path` and `nestfuse doctor`.

use std::{env, ffi::OsString, path::PathBuf, sync::atomic::AtomicBool};

use anyhow::{Context, Result, ensure};
use clap::Args;
use nestfuse_hls_flow::tool::{Driver, Host, Runner, bambu::Bambu, vitis::Vitis};

use crate::Answer;

/// Relative to the directory of this program: where cargo builds the plugin, and where the package puts it.
const PLUGIN_PLACES: [&str; 2] = ["libnestfuse.so", "../lib/nestfuse/libnestfuse.so"];
const MLIR_OPT_NAMES: [&str; 3] =
    ["mlir-opt-22", concat!(env!("MLIR_SYS_220_PREFIX"), "/bin/mlir-opt"), "mlir-opt"];
const TWO_NESTS: &str = "func.func @probe(%a: memref<99xi32>, %b: memref<99xi32>, %x: i32) {
  affine.for %i = 0 to 99 { affine.store %x, %a[%i] : memref<99xi32> }
  affine.for %i = 0 to 99 { affine.store %x, %b[%i] : memref<99xi32> }
  return
}";

pub fn plugin_path() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find this program's own path")?;
    let found = PLUGIN_PLACES.iter().find_map(|it| program.with_file_name(it).canonicalize().ok());
    found.with_context(|| {
        format!(
            "the plugin is not installed with {}: `cargo install` installs only the command, \
             which needs no plugin. Install the .deb that `ci/package` builds, or run \
             `cargo build --release --workspace` in a checkout and use target/release/libnestfuse.so",
            program.display()
        )
    })
}

#[derive(Args, Debug)]
pub struct Doctor {
    /// The mlir-opt to check; by default, mlir-opt-22 or mlir-opt
    #[arg(long, value_name = "PROGRAM")]
    mlir_opt: Option<OsString>,
}

impl Doctor {
    pub fn run(self) -> Result<Answer> {
        let host = self.mlir_opt.or_else(|| {
            MLIR_OPT_NAMES.iter().find_map(|name| which::which(name).ok()).map(Into::into)
        });
        let host = || host.clone().context("it is not on PATH; install mlir-22-tools");
        let needed = [
            ("mlir-opt", host().and_then(version)),
            ("plugin", host().context("there is no mlir-opt to load it").and_then(load)),
        ];
        let verilator = which::which("verilator")
            .map(|it| it.display().to_string())
            .context("it is not on PATH, and Bambu simulates with it");
        for (checks, failure) in [
            (&needed[..], "FAILED"),
            (
                &[("bambu", tool(&Bambu)), ("verilator", verilator), ("vitis", tool(&Vitis))],
                "absent",
            ),
        ] {
            for (name, outcome) in checks {
                let (state, detail) = outcome.as_ref().map_or_else(
                    |error| (failure, format!("{error:#}")),
                    |found| ("ok", found.clone()),
                );
                println!("{state:7} {name:10} {detail}");
            }
        }
        Ok(if needed.iter().all(|(_, outcome)| outcome.is_ok()) { Answer::Yes } else { Answer::No })
    }
}

fn version(host: OsString) -> Result<String> {
    let banner = duct::cmd(&host, ["--version"])
        .stderr_to_stdout()
        .read()
        .with_context(|| format!("cannot run {}", host.display()))?;
    let version = banner
        .split("LLVM version ")
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next())
        .unwrap_or("unknown");
    ensure!(
        version.starts_with("22."),
        "{} is of LLVM {version}, and the plugin needs 22",
        host.display()
    );
    Ok(format!("{}, LLVM {version}", host.display()))
}

/// A wrong path only makes mlir-opt warn, so the pass must be seen to work.
fn load(host: OsString) -> Result<String> {
    let plugin = plugin_path()?;
    let flags = [
        format!("--load-pass-plugin={}", plugin.display()),
        "--pass-pipeline=builtin.module(nest-fuse{objective=points})".to_owned(),
    ];
    let output =
        duct::cmd(host, flags).stdin_bytes(TWO_NESTS).stderr_to_stdout().unchecked().read()?;
    ensure!(
        output.matches("affine.for").count() == 1,
        "{} did not fuse two loops: {}",
        plugin.display(),
        output.lines().next().unwrap_or("mlir-opt printed nothing")
    );
    Ok(format!("{} loads, and fuses two loops", plugin.display()))
}

fn tool(driver: &dyn Driver) -> Result<String> {
    let (directory, stop) = (tempfile::tempdir()?, AtomicBool::new(false));
    let host = Host {
        launcher: Vec::new(),
        timeout: None,
        directory: directory.path().to_owned(),
        use_cache: false,
        stop: &stop,
    };
    Ok(Runner::find(driver, host)?.version)
}
