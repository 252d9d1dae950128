//! `nestfuse plugin-path` and `nestfuse doctor`.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use nestfuse_driver::{Options, Pass};
use nestfuse_hls_flow::tool::{Host, Program, bambu::Bambu, vitis::Vitis, yosys::Yosys};
use nestfuse_mlir::Source;

use crate::{Answer, output::Output, runs::catch_interrupts};

/// Relative to the directory of this program: where cargo builds the plugin, and where the package puts it.
const PLUGIN_PLACES: [&str; 2] = ["libnestfuse.so", "../lib/nestfuse/libnestfuse.so"];
const MLIR_OPT_NAMES: [&str; 3] =
    ["mlir-opt-22", concat!(env!("MLIR_SYS_220_PREFIX"), "/bin/mlir-opt"), "mlir-opt"];
/// Vitis can take tens of seconds to start from a network disk.
const PROBE_TIMEOUT: Duration = Duration::from_secs(120);
const TWO_NESTS: &str = "func.func @probe(%a: memref<99xi32>, %b: memref<99xi32>, %x: i32) {
  affine.for %i = 0 to 99 { affine.store %x, %a[%i] : memref<99xi32> }
  affine.for %i = 0 to 99 { affine.store %x, %b[%i] : memref<99xi32> }
  return
}";

pub fn plugin_path() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find this program's own path")?;
    let found =
        PLUGIN_PLACES.iter().find_map(|place| program.with_file_name(place).canonicalize().ok());
    found.with_context(|| {
        format!(
            "the plugin is not installed with {}: `cargo install` installs only the command, \
             which needs no plugin. Install the .deb that `ci/package` builds, or run \
             `cargo build --release` in a checkout and use target/release/libnestfuse.so",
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

/// One row of the doctor's table.
struct Check {
    name: &'static str,
    /// Whether the installation is broken if this fails.
    is_needed: bool,
    outcome: Result<String>,
}

impl Check {
    fn needed(name: &'static str, outcome: Result<String>) -> Self {
        Self { name, is_needed: true, outcome }
    }

    fn optional(name: &'static str, outcome: Result<String>) -> Self {
        Self { name, is_needed: false, outcome }
    }

    fn row(&self) -> String {
        let (state, detail) = match &self.outcome {
            Ok(found) => ("ok", found.clone()),
            Err(error) => (if self.is_needed { "FAILED" } else { "absent" }, format!("{error:#}")),
        };
        format!("{state:7} {:10} {detail}\n", self.name)
    }
}

impl Doctor {
    pub fn run(self) -> Result<Answer> {
        let [mlir_opt, plugin] = self.plugin_checks();
        let command = Check::needed("nestfuse", optimise());
        let verilator = which::which("verilator")
            .map(|path| path.display().to_string())
            .context("it is not on PATH, and Bambu simulates with it");
        let stop = catch_interrupts()?;
        let checks = [
            command,
            mlir_opt,
            plugin,
            Check::optional("bambu", tool(&Bambu, stop)),
            Check::optional("verilator", verilator),
            Check::optional("yosys", tool(&Yosys, stop)),
            Check::optional("vitis", tool(&Vitis, stop)),
        ];
        ensure!(!stop.load(Ordering::Relaxed), "interrupted");
        Output::default().write(checks.iter().map(Check::row).collect::<String>())?;
        let is_broken = checks.iter().any(|check| check.is_needed && check.outcome.is_err());
        Ok(if is_broken { Answer::No } else { Answer::Yes })
    }

    /// The command needs neither mlir-opt nor the plugin. They must work only if the plugin is installed,
    /// or if the user asks about an mlir-opt.
    fn plugin_checks(&self) -> [Check; 2] {
        let host = self.mlir_opt.clone().or_else(|| {
            MLIR_OPT_NAMES.iter().find_map(|name| which::which(name).ok()).map(Into::into)
        });
        let host = || host.clone().context("it is not on PATH; install mlir-22-tools");
        let plugin = plugin_path();
        let is_installed = plugin.is_ok();
        let loaded = plugin
            .and_then(|plugin| load(host().context("there is no mlir-opt to load it")?, &plugin));
        [
            Check {
                name: "mlir-opt",
                is_needed: is_installed || self.mlir_opt.is_some(),
                outcome: host().and_then(version),
            },
            Check { name: "plugin", is_needed: is_installed, outcome: loaded },
        ]
    }
}

fn optimise() -> Result<String> {
    let pass = Pass::new(Options::parse([("objective", "points")])?)?;
    let output = Source::text("probe", TWO_NESTS).optimise(&pass)?;
    ensure!(output.matches("affine.for").count() == 1, "it did not fuse two loops");
    Ok(format!("{} fuses two loops", env!("CARGO_PKG_VERSION")))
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
fn load(host: OsString, plugin: &Path) -> Result<String> {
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

fn tool(program: &dyn Program, stop: &AtomicBool) -> Result<String> {
    let directory = tempfile::tempdir()?;
    let host = Host {
        launcher: Vec::new(),
        timeout: Some(PROBE_TIMEOUT),
        directory: directory.path().to_owned(),
        use_cache: false,
        stop,
    };
    Ok(host.find(program)?.version)
}
