//! An explanation as plain text.

use std::fmt::{self, Formatter, Result};

use crate::{Apart, Explained, Explanation, Place, Region, Statement, Timing};

impl fmt::Display for Place {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{}", self.position)?;
        self.source.iter().try_for_each(|source| write!(out, "  {source}"))
    }
}

fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "{}: objective={} target={}", self.file, self.objective, self.target)?;
        if self.functions.is_empty() {
            writeln!(out, "It has no function with a body.")?;
        }
        self.functions.iter().try_for_each(|function| write!(out, "\n{function}"))
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "@{} at {}", self.name, self.place.position)?;
        if let (Some(before), Some(after)) = (&self.before, &self.after) {
            let sizes = if before.assumed { ", at assumed sizes" } else { "" };
            writeln!(out, "  Estimated cycles{sizes}: {} -> {}", before.cycles, after.cycles)?;
        }
        writeln!(
            out,
            "  Local buffers: {} -> {} bytes",
            self.buffer_bytes[0], self.buffer_bytes[1]
        )?;
        self.regions.iter().try_for_each(|region| write!(out, "\n{region}"))?;
        self.apart.iter().try_for_each(|apart| write!(out, "\n{apart}"))?;
        if !self.notes.is_empty() {
            writeln!(out, "\n  Decisions:")?;
        }
        self.notes.iter().try_for_each(|note| {
            writeln!(out, "    {} at {}: {}", note.kind, note.place.position, note.message)
        })?;
        for (side, timing) in [("before", &self.before), ("after", &self.after)] {
            timing.iter().filter(|it| !it.loops.is_empty()).try_for_each(|timing| {
                write!(out, "\n  Innermost loops {side}, estimated:\n{timing}")
            })?;
        }
        Ok(())
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, out: &mut Formatter) -> Result {
        self.loops.iter().try_for_each(|each| {
            let limit = each
                .limit
                .as_ref()
                .map(|limit| format!(", limited by {limit}"))
                .unwrap_or_default();
            writeln!(
                out,
                "    {}: {} iterations at II {}{limit}",
                each.position, each.iterations, each.ii
            )
        })
    }
}

impl fmt::Display for Region {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "  Region:")?;
        for nest in &self.nests {
            writeln!(out, "    nest {} at {}", nest.number, nest.place)?;
            nest.carries
                .iter()
                .try_for_each(|it| writeln!(out, "      its own loops carry: {}", it.text))?;
        }
        if !self.edges.is_empty() {
            let edges = self.edges.iter().map(|it| {
                format!(
                    "{} -> {}{}",
                    it.from,
                    it.to,
                    if it.prevents_fusion { " (prevents fusion)" } else { "" }
                )
            });
            writeln!(out, "    graph: {}", listed(edges))?;
        }
        writeln!(out, "    order: {}", listed(&self.order))?;
        for fusion in &self.fusions {
            writeln!(
                out,
                "    one nest from {}{}",
                listed(&fusion.nests),
                if fusion.statements.is_empty() { ", by isl's scheduler" } else { ":" }
            )?;
            fusion
                .statements
                .iter()
                .try_for_each(|it| writeln!(out, "      {}: {}", it.place.position, it.moves()))?;
        }
        Ok(())
    }
}

impl Statement {
    /// Its loops are named `i0`, `i1` and so on, as they were written.
    pub(crate) fn moves(&self) -> String {
        let time = |(own, &shift): (&Option<usize>, &i64)| match (own, shift) {
            (None, _) => shift.to_string(),
            (Some(own), 0) => format!("i{own}"),
            (Some(own), _) => {
                format!("i{own} {} {}", if shift < 0 { '-' } else { '+' }, shift.unsigned_abs())
            }
        };
        format!("runs at ({})", listed(self.loops.iter().zip(&self.shift).map(time)))
    }
}

impl fmt::Display for Apart {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let ([first, second], [here, there]) = (self.nests, &self.places);
        writeln!(
            out,
            "  Left apart: nest {first} at {} and nest {second} at {}",
            here.position, there.position
        )?;
        writeln!(out, "    why: {}", self.reason)?;
        let places = self.dependence.as_ref().map_or(self.place.as_slice(), |it| &it.accesses);
        places.iter().try_for_each(|place| writeln!(out, "      {place}"))?;
        writeln!(out, "    to change that: {}", self.advice)
    }
}
