//! Rows as files: JSON, CSV and a chart.

use std::path::{Path, PathBuf};

use svg::Document;
use svg::node::element::{Rectangle, Text};

use crate::Result;
use crate::io::Setting;
use crate::measure::{Row, Target};

/// Where to save the rows.
#[derive(clap::Args)]
pub struct Export {
    /// Also write the rows as JSON
    #[arg(long, value_name = "FILE", global = true)]
    json: Option<PathBuf>,
    /// Also write the rows as CSV
    #[arg(long, value_name = "FILE", global = true)]
    csv: Option<PathBuf>,
    /// Also draw each row's ratio to its floor, as SVG
    #[arg(long, value_name = "FILE.svg", global = true)]
    chart: Option<PathBuf>,
}

type Format = fn(&[Row]) -> Result<Vec<u8>>;

impl Export {
    fn files(&self) -> impl Iterator<Item = (&Path, Format)> {
        let formats: [(_, Format); 3] =
            [(&self.json, json), (&self.csv, csv), (&self.chart, chart)];
        formats.into_iter().filter_map(|(path, format)| Some((path.as_deref()?, format)))
    }

    /// Finds a mistyped path before minutes of measuring are lost to it.
    pub fn check(&self) -> Result<()> {
        self.files().try_for_each(|(path, _)| check_writable(path))
    }

    /// Writes the files that were asked for.
    pub fn save(&self, rows: &[Row]) -> Result<()> {
        self.files().try_for_each(|(path, format)| {
            std::fs::write(path, format(rows)?)
                .map_err(|error| format!("cannot write {path:?}: {error}").into())
        })
    }
}

pub fn check_writable(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    match folder.unwrap_or(Path::new(".")).is_dir() {
        true if path.is_dir() => Err(format!("cannot write {path:?}: it is a folder").into()),
        true => Ok(()),
        false => Err(format!("cannot write {path:?}: there is no such folder").into()),
    }
}

fn json(rows: &[Row]) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(rows)? + "\n").into())
}

fn csv(rows: &[Row]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns =
        ["work", "unit", "figure", "floor", "floor_figure", "ratio", "at_least", "at_most"];
    writer.write_record([columns, Setting::COLUMNS].concat())?;
    for Row { case, figure, floor_figure, ratio } in rows {
        let limits = match case.target {
            Some(Target::AtLeast(limit)) => (Some(limit), None),
            Some(Target::AtMost(limit)) => (None, Some(limit)),
            None => (None, None),
        };
        writer.serialize((
            &case.work,
            &case.unit,
            figure,
            &case.floor,
            floor_figure,
            ratio,
            limits,
            case.setting.as_ref().map(Setting::fields).unwrap_or_default(),
        ))?;
    }
    Ok(writer.into_inner()?)
}

fn chart(rows: &[Row]) -> Result<Vec<u8>> {
    const LABELS: f64 = 360.0;
    const BARS: f64 = 380.0;
    const PITCH: f64 = 20.0;
    let (width, height) = (LABELS + BARS + 160.0, PITCH * (rows.len() + 3) as f64);
    let scale = BARS / rows.iter().map(|row| row.ratio).fold(1.0, f64::max);
    let text = |x: f64, y: f64, words: &str| Text::new(words).set("x", x).set("y", y);
    let area = |x: f64, y: f64, width: f64, height: f64, colour: &str| {
        Rectangle::new()
            .set("x", x)
            .set("y", y)
            .set("width", width)
            .set("height", height)
            .set("fill", colour)
    };
    let mut chart = Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(area(0.0, 0.0, width, height, "white"))
        .add(area(LABELS + scale, 1.5 * PITCH, 1.0, height - 2.0 * PITCH, "#999"))
        .add(text(LABELS + scale, PITCH, "floor").set("text-anchor", "middle"));
    for (index, Row { case, figure, ratio, .. }) in rows.iter().enumerate() {
        let top = PITCH * (index + 2) as f64;
        let colour = if case.work.starts_with("independent") { "#ef8636" } else { "#3b75af" };
        let value = format!("{ratio:.2}× ({figure:.0} {})", case.unit);
        chart = chart
            .add(text(LABELS - 8.0, top + 11.0, &case.work).set("text-anchor", "end"))
            .add(area(LABELS, top, ratio * scale, 14.0, colour))
            .add(text(LABELS + BARS + 12.0, top + 11.0, &value));
    }
    Ok(chart.to_string().into())
}
