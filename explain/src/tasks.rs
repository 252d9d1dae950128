//! Regions of tasks: what the estimate found of them, and their graphs and timelines.

use nestfuse_program::Values;
use nestfuse_schedule::account::Spelling;
use nestfuse_target::{Passage, Region};
use serde::Serialize;
use tabled::{
    Table,
    settings::{Padding, Style},
};

use crate::{Explained, SourceText};

/// The characters of a timeline in text.
const COLUMNS: f64 = 40.0;
/// In pixels: a task's box, and the steps from one column and one row to the next.
const BOX: [f64; 2] = [130.0, 40.0];
const PITCH: [f64; 2] = [270.0, 76.0];

/// Tasks that run side by side. Times are estimated cycles from the start of one run of the region.
#[derive(Debug, Serialize)]
pub struct TaskRegion {
    pub cycles: u64,
    pub tasks: Vec<Task>,
    /// The position of the task with the most work.
    pub slowest: Option<usize>,
    pub channels: Vec<Channel>,
    /// The FIFOs that are too shallow for it to finish.
    pub deadlock: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Task {
    pub name: String,
    pub position: String,
    pub start: u64,
    pub finish: u64,
    /// What it would take if it never waited.
    pub busy: u64,
}

#[derive(Debug, Serialize)]
pub struct Channel {
    pub from: usize,
    pub to: usize,
    pub array: String,
    /// Both are `None` for a ping-pong buffer.
    pub lanes: Option<u64>,
    pub depth: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct TaskGraph {
    width: f64,
    height: f64,
    size: [f64; 2],
    /// Of each task's box.
    corners: Vec<[f64; 2]>,
    arrows: Vec<Arrow>,
}

#[derive(Serialize)]
struct Arrow {
    path: String,
    middle: [f64; 2],
    array: String,
    kind: String,
    is_fifo: bool,
}

impl Explained {
    /// Those of the function after the pass.
    pub(crate) fn task_regions(&self) -> &[TaskRegion] {
        self.after.as_ref().map_or(&[], |timing| &timing.task_regions)
    }
}

impl Channel {
    pub(crate) fn kind(&self) -> String {
        match self.lanes.zip(self.depth) {
            None => "ping-pong".to_owned(),
            Some((1, depth)) => format!("FIFO of {depth}"),
            Some((lanes, depth)) => format!("{lanes} FIFOs of {depth}"),
        }
    }
}

impl TaskRegion {
    pub(crate) fn of(region: &Region, values: &Values, text: &SourceText) -> Self {
        let name = |array| values.name(array).unwrap_or("buffer").to_owned();
        let tasks = region.tasks.iter().map(|task| {
            let [start, finish, busy] =
                [task.start, task.finish, task.busy].map(|cycles| cycles.round() as u64);
            Task {
                name: task.name.clone(),
                position: text.position(task.origin),
                start,
                finish,
                busy,
            }
        });
        let channels = region.edges.iter().map(|edge| {
            let (lanes, depth) = match edge.passage {
                Passage::Fifo { lanes, depth } => (Some(lanes), Some(depth)),
                Passage::PingPong => (None, None),
            };
            Channel { from: edge.from, to: edge.to, array: name(edge.array), lanes, depth }
        });
        Self {
            cycles: region.cycles().round() as u64,
            tasks: tasks.collect(),
            slowest: region.slowest(),
            channels: channels.collect(),
            deadlock: region.deadlock.iter().copied().map(name).collect(),
        }
    }

    /// A row for each task, with its timeline, and then one for each channel.
    pub(crate) fn lines(&self) -> Vec<String> {
        let column =
            |cycles: u64| (cycles as f64 * COLUMNS / self.cycles.max(1) as f64).round() as usize;
        let row = |(at, task): (usize, &Task)| {
            let start = column(task.start).min(COLUMNS as usize - 1);
            let bar =
                ".".repeat(start) + &"#".repeat(column(task.finish).saturating_sub(start).max(1));
            let mark = if self.slowest == Some(at) { "slowest" } else { "" };
            let [start, finish, busy] =
                [task.start, task.finish, task.busy].map(|cycles| cycles.to_string());
            let name = task.name.escape_debug().to_string();
            [
                name,
                task.position.clone(),
                start,
                finish,
                busy,
                format!("{bar:.<0$}", COLUMNS as usize),
                mark.to_owned(),
            ]
        };
        let header = ["task", "at", "start", "finish", "busy", "", ""].map(str::to_owned);
        let mut table =
            Table::from_iter([header].into_iter().chain(self.tasks.iter().enumerate().map(row)));
        table.with(Style::empty()).with(Padding::new(0, 2, 0, 0));
        let channels = self.channels.iter().map(|channel| {
            let [from, to] =
                [channel.from, channel.to].map(|at| self.tasks[at].name.escape_debug());
            format!("{from} -> {to}: {}, {}", channel.array.escape_debug(), channel.kind())
        });
        table.to_string().lines().map(|line| line.trim_end().to_owned()).chain(channels).collect()
    }

    /// Each task stands one column to the right of the last that feeds it.
    pub(crate) fn graph(&self) -> TaskGraph {
        let (mut columns, mut corners) = (Vec::<usize>::new(), Vec::new());
        for at in 0..self.tasks.len() {
            let feeders = self.channels.iter().filter(|channel| channel.to == at);
            let column = feeders
                .filter_map(|channel| Some(columns.get(channel.from)? + 1))
                .max()
                .unwrap_or(0);
            let row = columns.iter().filter(|&&other| other == column).count();
            corners.push([column as f64 * PITCH[0], row as f64 * PITCH[1]]);
            columns.push(column);
        }
        let arrow = |(at, channel): (usize, &Channel)| {
            let [[left, top], [right, bottom]]: [[f64; 2]; 2] =
                [channel.from, channel.to].map(|task| corners[task]);
            let (left, top, bottom) = (left + BOX[0], top + BOX[1] / 2.0, bottom + BOX[1] / 2.0);
            // An arrow dips below the columns that it passes, and below earlier ones with the same ends.
            let twins = self.channels[..at]
                .iter()
                .filter(|other| (other.from, other.to) == (channel.from, channel.to));
            let dip = (twins.count()
                + 2 * usize::from(columns[channel.to] != columns[channel.from] + 1))
                as f64
                * BOX[1];
            Arrow {
                path: format!(
                    "M{left} {top}C{} {} {} {} {right} {bottom}",
                    left + 40.0,
                    top + dip,
                    right - 40.0,
                    bottom + dip
                ),
                middle: [(left + right) / 2.0, (top + bottom) / 2.0 + 0.75 * dip],
                array: channel.array.clone(),
                kind: channel.kind(),
                is_fifo: channel.depth.is_some(),
            }
        };
        let arrows: Vec<Arrow> = self.channels.iter().enumerate().map(arrow).collect();
        let end =
            |axis: usize| corners.iter().map(|corner| corner[axis] + BOX[axis]).fold(0.0, f64::max);
        let height =
            arrows.iter().map(|arrow| arrow.middle[1] + BOX[1] / 2.0).fold(end(1), f64::max);
        TaskGraph { width: end(0), height, size: BOX, corners, arrows }
    }
}
