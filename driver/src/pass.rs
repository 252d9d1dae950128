//! The `nest-fuse` pass: its options, the files that they name, and what it does to one function's tree.

use std::{
    error::Error,
    fs,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use nestfuse_explore::{
    Account, Explored, Explorer, Pins, Strategy, Trial,
    fill::{Method, Space, WideSearch},
    order::{Least, OrderGuide, Written},
    search::{Greedy, MoveGuide, OuterShifting, Random},
};
use nestfuse_files::read_text;
use nestfuse_policy::{Networks, Weights};
use nestfuse_program::{Calls, Function};
use nestfuse_schedule::remark::{Remark, RemarkKind};
use nestfuse_target::{Calibration, Model, Target};
use nestfuse_transform::{Cause, Design, Refusal, Subject, apply, note_intervals};

use crate::{OptionError, Options, Schedules, Search, statistics::Statistics};

pub struct Pass {
    pub options: Options,
    pub networks: Networks,
    pub calibration: Option<Calibration>,
    /// The choices to keep.
    pub schedules: Option<Schedules<Pins>>,
    pub(crate) decided: Arc<Mutex<Schedules<Design>>>,
    pub(crate) faults: AtomicUsize,
    pub(crate) statistics: Option<Statistics>,
}

/// What the pass made of one function.
pub struct Optimised {
    pub function: Function,
    pub design: Design,
    pub account: Account,
}

/// Reads the file of an option, if it is given.
fn load<T>(
    what: &'static str,
    path: Option<&Path>,
    read: impl Fn(&Path) -> Result<T, Box<dyn Error>>,
) -> Result<Option<T>, OptionError> {
    path.map(|path| {
        read(path).map_err(|cause| OptionError::File {
            what,
            path: path.to_owned(),
            cause: cause.to_string(),
        })
    })
    .transpose()
}

impl Pass {
    pub fn new(options: Options) -> Result<Self, OptionError> {
        let setting = options.setting;
        let weights = load("weights", options.weights.as_deref(), |path| {
            Ok(Weights::decode(&fs::read(path)?)?)
        })?;
        let calibration = load("calibration", options.calibration.as_deref(), |path| {
            let read = Calibration::parse(&read_text(path)?)?;
            if read.target != setting.target {
                Err(format!(
                    "it is for `{}`, but the target is `{}`",
                    read.target, setting.target
                ))?;
            }
            Ok(read)
        })?;
        let schedules = load("schedule", options.schedule.as_deref(), |path| {
            Ok(Schedules::parse(&read_text(path)?, setting)?)
        })?;
        let networks = Networks::for_setting(setting).with(weights.unwrap_or_default());
        let statistics = options.statistics.then(Statistics::default);
        Ok(Self {
            options,
            networks,
            calibration,
            schedules,
            decided: Arc::new(Schedules::new(setting).into()),
            faults: 0.into(),
            statistics,
        })
    }

    /// How many functions were left as they were because of an internal error.
    pub fn faults(&self) -> usize {
        self.faults.load(Relaxed)
    }

    /// The estimate of the target; `None` for a processor.
    pub fn model(&self) -> Option<Model> {
        let Options { setting, ref device, interface, .. } = self.options;
        let mut model = Model::of(setting.target, self.calibration.clone(), device)?;
        model.interface = interface;
        Some(model)
    }

    /// Finds a design for one function's tree, and applies it. With `advises`, the account also says what
    /// marking the arguments would gain, which takes a second search.
    pub fn optimise(
        &self,
        input: &Function,
        calls: &Calls,
        advises: bool,
    ) -> Result<Optimised, Refusal> {
        let Options { setting, ref device, seed, .. } = self.options;
        if let Some(remark) = self.exemption(input) {
            let account = Account::remarking(vec![remark]);
            return Ok(Optimised { function: input.clone(), design: Design::default(), account });
        }
        let pins = match &self.schedules {
            Some(stored) => {
                stored.functions.get(&input.name).ok_or(Cause::NoDesign.at(input.origin))?
            }
            None => &Pins::default(),
        };
        let target = setting.build(device, self.options.interface, self.calibration.clone());
        let random = Random { seed };
        let explorer = self.explorer(&*target, &random);
        let subject = self.subject(input, calls);

        let Explored { design, mut account } = explorer.explore(&subject, pins)?;
        let mut function = apply(&subject, &design)?;
        let expected = explorer.expected_intervals(&function);
        note_intervals(&mut function, input, &expected);
        if advises && !design.overlap_test {
            account.remarks.extend(explorer.marking_gain(&subject, &function));
        }
        Ok(Optimised { function, design, account })
    }

    /// What `fill` would gain for `input`, which became `optimised`. It takes a search of its own.
    pub fn filling_gain(
        &self,
        input: &Function,
        calls: &Calls,
        optimised: &Function,
    ) -> Option<Remark> {
        if self.exemption(input).is_some() || self.schedules.is_some() {
            return None;
        }
        let target = self.options.setting.build(
            &self.options.device,
            self.options.interface,
            self.calibration.clone(),
        );
        let random = Random { seed: self.options.seed };
        self.explorer(&*target, &random).filling_gain(&self.subject(input, calls), optimised)
    }

    /// The spaces in which a wide design for `input` is searched.
    pub fn spaces(&self, input: &Function, calls: &Calls) -> Vec<Space> {
        let Options { setting, ref device, interface, seed, .. } = self.options;
        let target = setting.build(device, interface, self.calibration.clone());
        self.explorer(&*target, &Random { seed }).spaces(&self.subject(input, calls))
    }

    /// What each way to divide `input` into tasks gains.
    pub fn trials(&self, input: &Function, calls: &Calls) -> Vec<Trial> {
        let Options { setting, ref device, interface, seed, .. } = self.options;
        let target = setting.build(device, interface, self.calibration.clone());
        self.explorer(&*target, &Random { seed }).trials(&self.subject(input, calls))
    }

    fn subject<'a>(&self, input: &Function, calls: &'a Calls) -> Subject<'a> {
        let Options { limits, interface, rate, reassociate, .. } = self.options;
        Subject::new(input.clone(), calls, limits, interface)
            .at_rate(rate)
            .reassociating(reassociate)
    }

    /// Why the whole function is left alone, if it is.
    pub(crate) fn exemption(&self, function: &Function) -> Option<Remark> {
        let cause = if function.keep {
            "it is marked `nestfuse.keep`"
        } else if !function.record.is_empty() {
            "it has been optimised already, as its `nestfuse.target` says"
        } else {
            return self.options.limits.objection(function);
        };
        Some(
            RemarkKind::NotModelled
                .at(function.origin, format!("the function stays as it is: {cause}")),
        )
    }

    /// The design of each function so far, as `save-schedule` writes them.
    pub fn saved_designs(&self) -> String {
        self.decided.lock().unwrap_or_else(PoisonError::into_inner).text()
    }

    fn explorer<'a>(&'a self, target: &'a dyn Target, random: &'a Random) -> Explorer<'a> {
        let Options { search, budget, registers, rewrites, seed, .. } = self.options;
        let method = match search {
            Search::Greedy => Method::Greedy,
            Search::Beam => Method::Beam,
            Search::Anneal => Method::Anneal,
            Search::Exact => Method::Exact,
            _ => Method::Guided(&self.networks),
        };
        let wide = WideSearch { method, budget: budget.unwrap_or(method.default_budget()), seed };
        let budget = budget.unwrap_or(search.default_budget());
        let guided = |guide: &'a dyn MoveGuide| Strategy::Search {
            guide,
            budget,
            exact: search == Search::Exact,
        };
        let (order, strategy): (&dyn OrderGuide, _) = match search {
            Search::Policy => (&self.networks.order, guided(&self.networks.moves)),
            Search::Greedy | Search::Beam | Search::Anneal => (&Greedy, guided(&Greedy)),
            Search::Random => (random, guided(random)),
            Search::Exact => (&Least, guided(&Greedy)),
            Search::Ols => (&Written, guided(&OuterShifting)),
            Search::Pluto => (&Written, Strategy::Pluto),
            Search::None => (&Written, Strategy::AsWritten),
        };
        Explorer { target, order, strategy, wide, rewrites, registers }
    }
}
