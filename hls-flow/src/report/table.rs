//! A report as text and as Markdown.

use nestfuse_target::Trust;
use tabled::{
    Table,
    grid::config::Offset,
    settings::{
        Alignment, Padding, Style,
        object::{Columns, Segment},
        style::LineChar,
    },
};

use super::{Figures, Kernel, LoopFigures, Provenance, Report, Resource, usage::percentage};

struct Column {
    heading: &'static str,
    value: fn(&Figures) -> Option<String>,
    /// The resource whose share of the part, after the pass, follows the figures.
    resource: Option<Resource>,
}

const COLUMNS: [Column; 10] = [
    column("cycles", |side| shown(side.cycles), None),
    column("worst II", |side| shown(side.loops.iter().filter_map(|each| each.ii).max()), None),
    column("area", |side| shown(side.area), Some(Resource::Lut)),
    column("LUT", |side| shown(side.lut), Some(Resource::Lut)),
    column("FF", |side| shown(side.ff), Some(Resource::Ff)),
    column("DSP", |side| shown(side.dsp), Some(Resource::Dsp)),
    column("BRAM", |side| shown(side.bram), Some(Resource::Bram)),
    column("URAM", |side| shown(side.uram), Some(Resource::Uram)),
    column("MHz", |side| shown(side.mhz.map(|mhz| mhz as u64)), None),
    column("fits", |side| Some(if side.fits? { "yes" } else { "no" }.to_owned()), None),
];

const fn column(
    heading: &'static str,
    value: fn(&Figures) -> Option<String>,
    resource: Option<Resource>,
) -> Column {
    Column { heading, value, resource }
}

fn shown(count: Option<u64>) -> Option<String> {
    count.map(|count| count.to_string())
}

impl Column {
    /// With `compared`, both sides.
    fn cell(&self, kernel: &Kernel, compared: bool) -> String {
        let show = |side: &Option<Figures>| match side {
            Some(figures) => (self.value)(figures).unwrap_or_else(|| "unknown".to_owned()),
            None => "failed".to_owned(),
        };
        let share = kernel.after.as_ref().and_then(|after| after.shares.get(&self.resource?));
        let share = share.map(|&share| format!(" ({})", percentage(share))).unwrap_or_default();
        if compared && kernel.sides().count() > 0 {
            format!("{} -> {}{share}", show(&kernel.before), show(&kernel.after))
        } else {
            show(&kernel.after) + &share
        }
    }
}

impl LoopFigures {
    fn note(&self) -> Option<String> {
        let pace = match (self.ii, self.depth.filter(|_| self.limit.is_some())) {
            (Some(interval), _) => format!("II {interval}"),
            (None, cycles) => format!("not pipelined, {} cycles an iteration", cycles?),
        };
        let limit = self.limit.as_ref().map(|cause| format!(", limited by {cause}"));
        Some(format!("Loop {}: {pace}{}.", self.name, limit.unwrap_or_default()))
    }
}

impl Kernel {
    pub fn name(&self) -> String {
        self.function
            .as_ref()
            .map_or_else(|| self.file.clone(), |function| format!("{} @{function}", self.file))
    }

    fn sides(&self) -> impl Iterator<Item = &Figures> {
        self.before.iter().chain(&self.after)
    }

    fn trust(&self) -> Option<&Trust> {
        self.after.as_ref()?.trust.as_ref()
    }

    fn deadlock_note(&self) -> Option<String> {
        let fifos = Some(&self.after.as_ref()?.deadlock).filter(|fifos| !fifos.is_empty())?;
        Some(format!(
            "{} would deadlock: too little fits in {}. Its cycles are those with deep enough FIFOs.",
            self.name(),
            fifos.join(", ")
        ))
    }

    fn fifo_note(&self) -> Option<String> {
        let (name, more) = (self.name(), self.after.as_ref()?.unreported_bram?);
        Some(format!(
            "BRAM is as Vitis reports it, which leaves out the depth of FIFOs. Those of {name} need \
             {more} more block RAMs, which its share and its fit include."
        ))
    }

    fn speedup(&self) -> Option<f64> {
        let before = self.before.as_ref()?.cycles?;
        let after = self.after.as_ref()?.cycles?;
        (before > 0 && after > 0).then(|| before as f64 / after as f64)
    }

    fn provenance(&self) -> Option<String> {
        let figures = self.sides().next()?;
        let tool = format!("{} {}", self.tool, self.tool_version.as_deref().unwrap_or_default());
        let describe = |source: Provenance| match source {
            Provenance::Simulated => format!("simulated by {}", tool.trim()),
            Provenance::Synthesised => {
                format!("synthesised by {}", figures.synthesiser.as_deref().unwrap_or_default())
            }
            Provenance::ToolEstimate => format!("the estimate of {}", tool.trim()),
            Provenance::NestfuseEstimate => format!("nestfuse's estimate for {}", self.target),
        };
        let clock = self.clock.map(|clock| format!(" at {clock} ns")).unwrap_or_default();
        let cycles = describe(figures.cycles_source);
        let resources = describe(figures.resources_source);
        let part = if self.part.is_empty() { "unknown" } else { &self.part };
        Some(format!("Cycles: {cycles}. Resources: {resources}. Part {part}{clock}."))
    }
}

impl Report {
    /// The heading and a row for each kernel. A column that no kernel has is left out.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let known = |column: &&Column| {
            column.heading == "cycles"
                || self
                    .kernels
                    .iter()
                    .flat_map(Kernel::sides)
                    .any(|side| (column.value)(side).is_some())
        };
        let columns: Vec<&Column> = COLUMNS.iter().filter(known).collect();
        let compared = self.kernels.iter().any(|kernel| kernel.before.is_some());
        let heading = ["kernel"]
            .into_iter()
            .chain(columns.iter().map(|column| column.heading))
            .chain(compared.then_some("speed-up"));
        let row = |kernel: &Kernel| {
            let cell = |column: &&Column| column.cell(kernel, compared);
            let speedup = compared
                .then(|| kernel.speedup().map_or("-".to_owned(), |ratio| format!("{ratio:.2}x")));
            [kernel.name()].into_iter().chain(columns.iter().map(cell)).chain(speedup).collect()
        };
        [heading.map(str::to_owned).collect()]
            .into_iter()
            .chain(self.kernels.iter().map(row))
            .collect()
    }

    /// The mean, where the figures come from, their errors, the loops of a design that has no `before`,
    /// what does not fit, and each failure.
    pub fn notes(&self) -> Vec<String> {
        let speedups: Vec<f64> = self.kernels.iter().filter_map(Kernel::speedup).collect();
        let mean = (speedups.iter().map(|speedup| speedup.ln()).sum::<f64>()
            / speedups.len() as f64)
            .exp();
        let mut notes = Vec::from_iter(
            (speedups.len() > 1)
                .then(|| format!("Geometric mean of {} speed-ups: {mean:.2}x.", speedups.len())),
        );
        let errors = self.kernels.iter().filter_map(|kernel| Some(kernel.trust()?.errors_note()));
        for note in self.kernels.iter().filter_map(Kernel::provenance).chain(errors) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes.extend(self.outside_notes());
        notes.extend(self.kernels.iter().filter_map(Kernel::fifo_note));
        notes.extend(self.kernels.iter().filter_map(Kernel::deadlock_note));
        let alone = self.kernels.iter().filter(|kernel| kernel.before.is_none());
        let loops = alone.flat_map(Kernel::sides).flat_map(|figures| &figures.loops);
        notes.extend(loops.filter_map(LoopFigures::note));
        notes.extend(self.kernels.iter().flat_map(Kernel::excess_notes));
        notes.extend(self.kernels.iter().filter_map(|kernel| {
            Some(format!("{} failed: {}", kernel.name(), kernel.error.as_ref()?))
        }));
        notes
    }

    /// One sentence for all the kernels that lie outside what was measured in the same way.
    fn outside_notes(&self) -> Vec<String> {
        let mut groups: Vec<(&Trust, Vec<String>)> = Vec::new();
        for kernel in &self.kernels {
            let Some(trust) = kernel.trust().filter(|own| !own.outside.is_empty()) else {
                continue;
            };
            match groups.iter_mut().find(|(theirs, _)| theirs.outside == trust.outside) {
                Some((_, names)) => names.push(kernel.name()),
                None => groups.push((trust, vec![kernel.name()])),
            }
        }
        let note = |(trust, names): (&Trust, Vec<String>)| {
            let (outside, names) = (trust.outside.join(", "), names.join(", "));
            format!("Outside what was measured, so the error may be larger: {outside}, in {names}.")
        };
        groups.into_iter().map(note).collect()
    }

    pub fn text(&self) -> String {
        let mut table = Table::from_iter(self.rows());
        table.with(Style::empty()).with(Padding::zero());
        table.modify(Columns::new(1..), (Alignment::right(), Padding::new(2, 0, 0, 0)));
        format!("{table}\n\n{}\n", self.notes().join("\n"))
    }

    pub fn markdown(&self) -> String {
        self.markdown_with(&[])
    }

    /// With more notes under the table.
    pub fn markdown_with(&self, remarks: &[String]) -> String {
        let mut rows = self.rows();
        for row in &mut rows {
            row[1..].iter_mut().for_each(|cell| *cell = cell.replace("->", "→"));
        }
        let notes = [&self.notes(), remarks].concat();
        let notes: String = notes.iter().map(|note| format!("- {}\n", escaped(note))).collect();
        format!("{}\n\n{notes}", markdown_table(rows))
    }
}

/// The first row is the heading. The first column holds names, and the others figures.
pub fn markdown_table(mut rows: Vec<Vec<String>>) -> String {
    rows.iter_mut().for_each(|row| row[0] = escaped(&row[0]));
    let mut table = Table::from_iter(rows);
    table.with(Style::markdown()).modify(Columns::new(1..), Alignment::right());
    table.modify(Segment::new(1..2, 1..), LineChar::horizontal(':', Offset::End(0))).to_string()
}

/// `text` as it must be written to stay text in Markdown.
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '!' | '@' => {
            format!("\\{character}")
        }
        _ if character.is_control() => " ".to_owned(),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
