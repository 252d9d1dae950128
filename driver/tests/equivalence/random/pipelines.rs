//! Random pipelines, each put on a raster whatever that costs, with streams or with memories for its ports.

use nestfuse_driver::{Pass, Schedules};
use nestfuse_mlir::Source;
use nestfuse_program::{Calls, Function, Protocol, StreamQuery, Type};
use nestfuse_verify::{Settings, Verdict, check};
use serde_json::json;

use super::{
    choices::{Choices, shrink},
    frames, seeds,
};
use crate::{pass, raising::raised};

const SEEDS: &str = "0..300";

struct Case {
    target: &'static str,
    rate: u32,
    has_streams: bool,
    program: String,
}

#[derive(Debug, PartialEq)]
enum Ending {
    Whole,
    /// With the remark on that.
    Cut(String),
    /// Its arguments cannot be streams.
    Refused(String),
}

impl Case {
    fn of(choices: &mut Choices) -> Self {
        let target = choices.pick(&["vitis", "vitis", "vitis", "bambu"]);
        let rate = choices.pick(&[1, 1, 1, 1, 2, 2, 3, 4]);
        let has_streams = choices.percent(if rate == 1 { 75 } else { 25 });
        Self { target, rate, has_streams, program: frames::program(choices) }
    }

    fn pass(&self, pins: serde_json::Value) -> Pass {
        let interface = if self.has_streams { "stream" } else { "memory" };
        let mut pass =
            pass(&format!("target={} rate={} interface={interface}", self.target, self.rate));
        let stored = json!({"version": 2, "objective": "latency", "target": self.target, "functions": {"kernel": pins}});
        pass.schedules = Some(Schedules::parse(&stored.to_string(), pass.options.setting).unwrap());
        pass
    }

    fn run(&self) -> Result<Ending, String> {
        let (pass, source) =
            (self.pass(json!({"streams": true})), Source::text("random", &self.program));
        let module = raised(&source);
        let calls = Calls::summarise(&module.functions, &module.linkage, pass.options.assumption());
        let (remarks, rasters) =
            match pass.optimise(module.function("kernel").unwrap(), &calls, false) {
                Ok(optimised) => (optimised.account.remarks, optimised.design.rasters),
                Err(refusal) => return Ok(Ending::Refused(refusal.cause.to_string())),
            };
        prove(&source, &pass)?;
        // Only with memories for its ports is a raster simplified and peeled.
        if self.target == "bambu" && !self.has_streams && !rasters.is_empty() {
            prove(&source, &self.pass(json!({"rasters": rasters})))?;
        }
        let of_kind = |kind: &str| remarks.iter().find(|own| <&str>::from(own.kind) == kind);
        Ok(match (of_kind("Streamed"), of_kind("NotStreamed")) {
            (Some(_), None) => Ending::Whole,
            (_, remark) => Ending::Cut(remark.map_or(String::new(), |own| own.message.clone())),
        })
    }

    fn fixture(&self) -> String {
        let Self { target, rate, has_streams, program } = self;
        format!("// target={target} rate={rate} streams={has_streams}\n{program}")
    }
}

fn prove(source: &Source, pass: &Pass) -> Result<(), String> {
    let ([before, after], text) = source.load_both(pass).map_err(|error| error.to_string())?;
    let finding = check(&before, &after, before.function("kernel").unwrap(), &Settings::default());
    if pass.faults() > 0 || finding.verdict != Verdict::Proved {
        return Err(format!("{} internal errors; {finding}\n{text}", pass.faults()));
    }
    check_order(after.function("kernel").unwrap())
}

/// The emitter's own test of each stream, where the sizes are static.
fn check_order(function: &Function) -> Result<(), String> {
    let is_sized =
        function.arguments().iter().any(|&own| function.values[own] == Type::Integer(32));
    for (&argument, protocol) in function.values.protocols.iter().filter(|_| !is_sized) {
        if let Protocol::Stream { rate } = *protocol {
            let query =
                StreamQuery { members: &[argument], rate, given: &[], may_be_cropped: false };
            query
                .check(function)
                .map_err(|disorder| format!("{argument:?}: {}", disorder.cause))?;
        }
    }
    Ok(())
}

#[test]
fn a_stream_whose_values_nothing_needs_is_read_or_refused() {
    let program = "func.func @kernel(%unused: memref<13x10xi8>, %in: memref<13x10xi8>, %out: memref<13x10xi8>) {
      %dead = memref.alloca() : memref<13x10xi8>
      affine.for %x = 0 to 10 { affine.for %y = 0 to 13 {
        %v = affine.load %unused[%y, %x] : memref<13x10xi8>
        affine.store %v, %dead[%y, %x] : memref<13x10xi8>
      }}
      affine.for %y = 0 to 13 { affine.for %x = 0 to 10 {
        %v = affine.load %in[%y, %x] : memref<13x10xi8>
        affine.store %v, %out[%y, %x] : memref<13x10xi8>
      }}
      return
    }";
    let small = Case { target: "vitis", rate: 1, has_streams: true, program: program.to_owned() };
    for case in [small, Case::of(&mut Choices::seeded(17177))] {
        case.run().unwrap();
    }
}

#[test]
fn random_pipelines_keep_their_results() {
    let is_whole = |&seed: &u64| {
        let mut choices = Choices::seeded(seed);
        let case = Case::of(&mut choices);
        let ending = case.run().unwrap_or_else(|cause| {
            // Shrinking may take minutes.
            eprintln!("seed {seed}, as drawn: {cause}\n{}", case.fixture());
            let replayed = |made: &[u32]| Case::of(&mut Choices::replaying(made));
            let small = replayed(&shrink(choices.made, |made| replayed(made).run().is_err()));
            panic!("seed {seed} fails: {}\n{}", small.run().unwrap_err(), small.fixture())
        });
        if ending != Ending::Whole {
            eprintln!("seed {seed}: {ending:?}");
        }
        ending == Ending::Whole
    };
    let (count, whole) = (seeds(SEEDS).count(), seeds(SEEDS).filter(is_whole).count());
    eprintln!("{whole} of {count} random pipelines were streamed whole");
    assert!(4 * whole > 3 * count);
}
