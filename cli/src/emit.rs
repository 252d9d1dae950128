//! `nestfuse emit`.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use nestfuse_files::{Guard, is_replaceable, say};
use nestfuse_hls_flow::{
    Connection, HlsDesign, Interface, Language, emit_cpp, emit_llvm, port_description,
};
use nestfuse_mlir::Source;
use nestfuse_program::Function;
use nestfuse_target::TargetName;

use crate::{
    design_flags::{DesignFlags, choice},
    output::{Output, replace},
    side_file::{self, Comment},
    testbench_flags::TestbenchFlags,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Cpp,
    Llvm,
    /// What was read, with no testbench
    Mlir,
}

#[derive(Args, Debug)]
pub struct Emit {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Cpp)]
    format: Format,
    /// The tool whose pragmas the C++ gets; by default, the one that `opt` recorded, or else vitis
    #[arg(long, value_parser = choice::<TargetName>())]
    target: Option<TargetName>,
    /// The protocol of array ports; by default, the one that `opt` recorded, or else memory
    #[arg(long, value_parser = choice::<Interface>())]
    interface: Option<Interface>,
    #[command(flatten)]
    output: Output,
    /// Where to write the testbench; with `-o NAME.EXT`, NAME_tb.cpp or NAME_tb.c by default
    #[arg(long, value_name = "FILE", conflicts_with = "no_testbench")]
    testbench: Option<PathBuf>,
    #[command(flatten)]
    bench: TestbenchFlags,
    /// Where to write the port description of LLVM IR; with `-o NAME.EXT`, NAME_ports.xml by default
    #[arg(long, value_name = "FILE")]
    ports: Option<PathBuf>,
    #[command(flatten)]
    design: DesignFlags,
}

/// A file that goes with the design.
struct Companion {
    flag: &'static str,
    /// What follows the stem of the design's name, where the flag is not given.
    suffix: &'static str,
    comment: Comment,
}

const CPP_TESTBENCH: Companion =
    Companion { flag: "--testbench", suffix: "_tb.cpp", comment: Comment::C };
const C_TESTBENCH: Companion = Companion { suffix: "_tb.c", ..CPP_TESTBENCH };
const PORTS: Companion = Companion { flag: "--ports", suffix: "_ports.xml", comment: Comment::XML };

/// The flag's value, or else the one that the pass recorded on `top`, or else the default.
fn followed<T: FromStr + Default>(given: Option<T>, top: &Function, option: &str) -> Result<T> {
    match (given, top.record.get(option)) {
        (None, Some(recorded)) => recorded.parse().map_err(|_| {
            anyhow!(
                "@{} records the {option} `{}`, which is unknown; give --{option}",
                top.name,
                recorded.escape_debug()
            )
        }),
        (given, _) => Ok(given.unwrap_or_default()),
    }
}

impl Emit {
    pub fn run(self) -> Result<()> {
        let source = self.design.source(&self.file)?;
        match self.format {
            Format::Cpp => self.translate(&source, Language::Cpp),
            Format::Llvm => self.translate(&source, Language::Llvm),
            Format::Mlir => {
                let wants_more =
                    self.testbench.is_some() || self.ports.is_some() || self.bench.has_vectors();
                ensure!(!wants_more, "`--format mlir` writes no testbench and no ports");
                self.output.write(source.print()?)
            }
        }
    }

    fn translate(&self, source: &Source, language: Language) -> Result<()> {
        let sizes = self.design.sizes()?;
        let module = source.load(None)?;
        let top = self.design.only_top(source, &module)?;
        let mut design = HlsDesign::resizable(&module, top, &sizes)?;
        let target = followed(self.target, top, "target")?;
        let interface = followed(self.interface, top, "interface")?;
        let rate = Some(followed(None, top, "rate")?).filter(|&rate| rate > 0);
        design.connect(Connection {
            target,
            language,
            interface,
            rate,
            is_video: self.design.video,
        })?;
        design.outline_tasks()?;
        let (code, testbench) = match language {
            Language::Cpp => (emit_cpp(&design, target), CPP_TESTBENCH),
            Language::Llvm => (emit_llvm(&design, target)?, C_TESTBENCH),
        };
        // Nothing is written until everything can be.
        let mut companions = Vec::new();
        if self.bench.is_wanted()
            && let Some(path) = self.place(&testbench, self.testbench.as_deref())?
        {
            let fixed = HlsDesign::of(&module, top, &sizes)?;
            let text = self
                .bench
                .testbench(source, &fixed, &sizes.settled(&module, top), top.regrouped)?
                .source(&design, language);
            companions.push((testbench, path, text));
        } else {
            ensure!(
                !self.bench.has_vectors(),
                "your data go into a testbench; give -o FILE or --testbench FILE"
            );
        }
        if (language == Language::Llvm || self.ports.is_some())
            && let Some(path) = self.place(&PORTS, self.ports.as_deref())?
        {
            companions.push((PORTS, path, port_description(&design)));
        }
        self.check_apart(&companions)?;
        self.output.write(&code)?;
        for (companion, path, text) in companions {
            replace(&path, side_file::sealed(&text, companion.comment))?;
        }
        design.notes().for_each(|note| say!("nestfuse: note: {note}"));
        Ok(())
    }

    /// Where the flag says, or else beside the design if that is a file.
    fn place(&self, companion: &Companion, given: Option<&Path>) -> Result<Option<PathBuf>> {
        if let Some(path) = given {
            return Ok(Some(path.to_owned()));
        }
        let Some(design) = self.output.file().filter(|path| is_replaceable(path)) else {
            return Ok(None);
        };
        let mut name = design.file_stem().unwrap_or_default().to_owned();
        name.push(companion.suffix);
        let path = design.with_file_name(name);
        let Companion { flag, comment, .. } = *companion;
        ensure!(
            side_file::is_disposable(&path, comment),
            "{} is not as nestfuse wrote it, and would be overwritten; move it away, or give {flag} FILE{}",
            path.display(),
            if flag == PORTS.flag { "" } else { " or --no-testbench" }
        );
        Ok(Some(path))
    }

    /// The names that the command line does not give may clash too.
    fn check_apart(&self, companions: &[(Companion, PathBuf, String)]) -> Result<()> {
        let mut guard = Guard::default();
        if let Some(path) = self.output.file() {
            guard.writes(format!("-o {}", path.display()), path);
        }
        for (companion, path, _) in companions {
            guard.writes(format!("{} {}", companion.flag, path.display()), path);
        }
        Ok(guard.check()?)
    }
}
