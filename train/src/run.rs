//! The loop that every trainer shares: seeding, progress, checkpoints and resuming.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use nestfuse_policy::{Parameters, tensor_file};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::learner::Learner;

const CHECKPOINT_VERSION: u64 = 1;
/// A run saves a checkpoint, and measures a point of its curve, this many times.
const REPORTS: usize = 50;

/// One way to train one network.
pub trait Trainer {
    /// What the learning curve shows.
    const MEASURE: &'static str;

    /// Every setting that the result depends on. A checkpoint resumes only under the same ones.
    fn settings(&self) -> String;
    fn initial(&self) -> Parameters;
    fn step(&mut self, step: usize, learner: &mut Learner, random: &mut ChaCha8Rng) -> Result<()>;
    fn measure(&mut self, parameters: &Parameters) -> Result<f64>;

    /// What its steps have learnt apart from the parameters, for a checkpoint to keep.
    fn notes(&self) -> Result<Value> {
        Ok(Value::Null)
    }

    fn recall(&mut self, _notes: Value) -> Result<()> {
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Progress {
    settings: String,
    steps: usize,
    updates: i32,
    curve: Vec<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    notes: Value,
}

pub struct Trained {
    pub parameters: Parameters,
    pub curve: Vec<(f64, f64)>,
}

/// A generator that depends on `seed` and `stream` alone, so that any step can be replayed.
pub fn generator(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream);
    random
}

/// Falls from 1 to 0 along half a cosine.
pub fn annealed(step: usize, steps: usize) -> f32 {
    0.5 + 0.5 * (std::f32::consts::PI * step as f32 / steps as f32).cos()
}

/// Trains for `steps`, resuming from `checkpoint` if it exists.
pub fn train<T: Trainer>(
    trainer: &mut T,
    seed: u64,
    steps: usize,
    checkpoint: &Path,
) -> Result<Trained> {
    let settings = format!("seed {seed}, {steps} steps, {}", trainer.settings());
    let mut learner = Learner::new(trainer.initial());
    let mut progress =
        Progress { settings, steps: 0, updates: 0, curve: Vec::new(), notes: Value::Null };
    if checkpoint.exists() {
        resume(checkpoint, &mut learner, &mut progress)
            .and_then(|()| trainer.recall(progress.notes.take()))
            .with_context(|| format!("cannot resume from {}", checkpoint.display()))?;
    } else {
        progress.curve.push((0.0, trainer.measure(&learner.parameters)?));
    }
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg} (about {eta} left)")?;
    let bar = ProgressBar::new(steps as u64).with_style(style).with_position(progress.steps as u64);
    for step in progress.steps..steps {
        trainer.step(step, &mut learner, &mut generator(seed, step as u64))?;
        bar.inc(1);
        let done = step + 1;
        if done.is_multiple_of(steps.div_ceil(REPORTS)) || done == steps {
            let measure = trainer.measure(&learner.parameters)?;
            progress.curve.push((done as f64, measure));
            (progress.steps, progress.updates) = (done, learner.updates);
            progress.notes = trainer.notes()?;
            save(checkpoint, &learner, &progress)?;
            bar.set_message(format!("{}: {measure:.4}", T::MEASURE));
            if bar.is_hidden() {
                eprintln!("{done}/{steps} {}", bar.message());
            }
        }
    }
    bar.finish_and_clear();
    Ok(Trained { parameters: learner.parameters, curve: progress.curve })
}

fn save(path: &Path, learner: &Learner, progress: &Progress) -> Result<()> {
    let mut all = Parameters::default();
    let parts = [&learner.parameters, &learner.means, &learner.variances];
    for (index, part) in parts.into_iter().enumerate() {
        all.0.extend(
            part.0.iter().map(|(name, matrix)| (format!("{index}/{name}"), matrix.clone())),
        );
    }
    write(path, &tensor_file::encode(CHECKPOINT_VERSION, progress, &all)?)
}

fn resume(path: &Path, learner: &mut Learner, progress: &mut Progress) -> Result<()> {
    let (saved, mut all) = tensor_file::decode::<Progress>(CHECKPOINT_VERSION, &fs::read(path)?)?;
    ensure!(
        saved.settings == progress.settings,
        "it was made with other settings ({}); delete it to start again",
        saved.settings
    );
    let parts = [&mut learner.parameters, &mut learner.means, &mut learner.variances];
    for (index, part) in parts.into_iter().enumerate() {
        for (name, matrix) in &mut part.0 {
            let stored = all.0.remove(&format!("{index}/{name}"));
            *matrix = stored
                .filter(|stored| stored.dim() == matrix.dim())
                .with_context(|| format!("tensor `{name}` is missing or has another shape"))?;
        }
    }
    learner.updates = saved.updates;
    *progress = saved;
    Ok(())
}

/// Writes a file whole or not at all, since a run may be killed at any moment.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| nestfuse_files::replace_file(path, bytes))
        .with_context(|| format!("cannot write {}", path.display()))
}
