//! HLS pragmas, as attributes. None changes what the function computes, so a bad one is only a warning.

mod arrays;
mod options;

use options::{Fault, Options};

use super::Lowering;
use crate::{
    ir::{Attribute, Attributes},
    marks,
    syntax::Word,
};

/// The greatest interval that the attribute may hold.
const MOST_INTERVAL: i64 = u16::MAX as i64;

enum Outcome {
    Obeyed,
    /// It is an attribute, which nothing reads yet.
    Recorded,
}

type Applied = Result<Outcome, Fault>;

impl Lowering<'_> {
    pub(super) fn pragma(&mut self, words: &[Word]) {
        let is_for_hls =
            |vendor: &Word| ["hls", "ap"].contains(&vendor.text.to_lowercase().as_str());
        let [vendor, directive, rest @ ..] = words else { return self.warn_unknown(words) };
        let (name, mut options) = (directive.text.to_lowercase(), Options::of(rest));
        let applied = match name.as_str() {
            _ if !is_for_hls(vendor) => return self.warn_unknown(&words[..1]),
            "pipeline" => self.pipeline(&mut options),
            "unroll" => self.unroll(&mut options),
            "loop_flatten" => self.mark_loop(marks::FLATTEN, i64::from(!options.switch("off"))),
            "loop_tripcount" => entries(&mut options, &["min", "max", "avg"], &[])
                .and_then(|counts| self.mark_loop(marks::TRIP_COUNT, counts)),
            "dependence" => self.dependence(&mut options),
            "dataflow" => self.dataflow(),
            "inline" => self.inlining(&mut options),
            "array_partition" => self.partition(&mut options),
            "stream" => self.channel(&mut options),
            "interface" => self.interface(&mut options),
            "bind_storage" => self.bind_storage(&mut options),
            "bind_op" => self.bind_operator(&mut options),
            "resource" => self.resource(&mut options),
            _ => return self.warn_unknown(&words[..2]),
        };
        match applied {
            Ok(outcome) => {
                options.rest().for_each(|key| {
                    self.warn(format!("the option '{key}' of '{name}' is ignored"))
                });
                if let Outcome::Recorded = outcome {
                    self.warn(format!("this '{name}' is recorded, but nothing acts on it yet"));
                }
            }
            Err(fault) => self.warn(format!("this '{name}' is ignored: {fault}")),
        }
    }

    fn warn_unknown(&mut self, words: &[Word]) {
        let words: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        self.warn(format!("unknown pragma '{}' is ignored", words.join(" ")));
    }

    /// The loop that the pragma stands in, within its own function.
    fn own_loop(&mut self) -> Option<&mut Attributes> {
        self.loops[self.frame.outer_loops..].last_mut()
    }

    /// The innermost loop, or else the top function.
    fn scope(&mut self) -> &mut Attributes {
        self.loops.last_mut().unwrap_or(&mut self.function.attributes)
    }

    fn mark_loop(&mut self, mark: &'static str, attribute: impl Into<Attribute>) -> Applied {
        self.own_loop().ok_or("it is in no loop")?.set(mark, attribute);
        Ok(Outcome::Obeyed)
    }

    fn pipeline(&mut self, options: &mut Options) -> Applied {
        if options.switch("off") {
            return self.mark_loop(marks::NO_PIPELINE, Attribute::Unit);
        }
        let interval = options.number("ii", 1)?.unwrap_or(1);
        if interval > MOST_INTERVAL {
            return Err(format!("'ii' must be {MOST_INTERVAL} or less"));
        }
        if self.own_loop().is_none() && self.callers.is_empty() {
            self.function.attributes.set(marks::PIPELINE, interval);
            return Ok(Outcome::Recorded);
        }
        self.own_loop().ok_or("its function is inlined")?.set(marks::PIPELINE, interval);
        Ok(Outcome::Obeyed)
    }

    /// A full unroll has no number, until the loop is counted.
    fn unroll(&mut self, options: &mut Options) -> Applied {
        let factor = if options.switch("off") { Some(1) } else { options.number("factor", 1)? };
        self.mark_loop(marks::UNROLL, factor.map_or(Attribute::Unit, Attribute::Number))
    }

    fn dependence(&mut self, options: &mut Options) -> Applied {
        let mut claim = entries(options, &["distance"], &["variable"])?;
        let choices: [(_, &[_]); 4] = [
            ("class", &["array", "pointer"]),
            ("type", &["inter", "intra"]),
            ("direction", &["raw", "war", "waw"]),
            ("dependent", &["true", "false"]),
        ];
        for (key, choices) in choices {
            claim
                .0
                .extend(options.choice(key, choices).map(|choice| (key, Attribute::Text(choice))));
        }
        self.scope().append(marks::DEPENDENCE, claim);
        Ok(Outcome::Obeyed)
    }

    fn dataflow(&mut self) -> Applied {
        self.frame.dataflow = Some(self.loops.len());
        if self.own_loop().is_some() || self.callers.is_empty() {
            self.scope().set_flag(marks::DATAFLOW, true);
        } else {
            self.frame.region = Some(self.region_name());
        }
        Ok(Outcome::Obeyed)
    }

    /// The task that the current function is, or else a new part of the task that calls it.
    fn region_name(&mut self) -> String {
        let function = &self.unit[self.frame.function].name;
        let as_task = format!("{function}.{}", self.task_count);
        if let Some(task) = self.task.as_ref().filter(|task| task.ends_with(&as_task)) {
            return task.clone();
        }
        self.task_count += 1;
        format!("{};{function}.{}", self.task.as_deref().unwrap_or(""), self.task_count)
    }

    fn inlining(&mut self, options: &mut Options) -> Applied {
        options.take("recursive");
        options.take("region");
        if !options.switch("off") || self.callers.is_empty() {
            return Ok(Outcome::Obeyed);
        }
        self.function
            .attributes
            .append(marks::NOT_INLINED, self.unit[self.frame.function].name.as_str());
        Ok(Outcome::Recorded)
    }

    fn bind_operator(&mut self, options: &mut Options) -> Applied {
        let binding = entries(options, &["latency"], &["variable", "op", "impl", "core"])?;
        self.scope().append(marks::OPERATORS, binding);
        Ok(Outcome::Recorded)
    }
}

/// Those of the options that are given. The name of a variable keeps its letter case.
fn entries(
    options: &mut Options,
    numbers: &[&'static str],
    texts: &[&'static str],
) -> Result<Attributes, Fault> {
    let mut all = Attributes::default();
    for &key in numbers {
        all.0.extend(options.number(key, -1)?.map(|number| (key, Attribute::Number(number))));
    }
    for &key in texts {
        let is_name = ["variable", "bundle"].contains(&key);
        let text = options.text(key).map(|text| if is_name { text } else { text.to_lowercase() });
        all.0.extend(text.map(|text| (key, Attribute::Text(text))));
    }
    Ok(all)
}
