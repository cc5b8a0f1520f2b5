//! The middle slice of a field as a PNG picture, from black through red and yellow to white.

use std::path::Path;

use transom::array::ndarray::Axis;
use transom::op::Sum;
use transom::{Communicator, Error, ErrorClass, Result};

use super::field::Field;

/// A smaller slice gets several pixels for each cell.
const LEAST_SIDE: usize = 512;

/// Draws the first axis downwards and the second to the right. Collective.
pub fn draw(world: &Communicator, field: &Field, path: &Path) -> Result<()> {
    let (rows, columns) = (field.shape()[0], field.shape()[1]);
    let mut own = vec![0.0; rows * columns];
    if let Some(middle) = field.indices(2).position(|z| z == field.shape()[2] / 2) {
        let places = field.indices(0).flat_map(|x| field.indices(1).map(move |y| x * columns + y));
        let part = field.local().index_axis_move(Axis(2), middle);
        places.zip(part).for_each(|(place, &value)| own[place] = value);
    }
    let mut slice = (world.rank() == 0).then(|| vec![0.0; own.len()]);
    world.reduce(&own, slice.as_mut(), Sum, 0)?;
    let save = |slice: Vec<f64>| std::fs::write(path, encode(&slice, columns)?);
    let failed =
        |cause| Error::new(ErrorClass::Io, format!("cannot write {}: {cause}", path.display()));
    world.agree(slice.map_or(Ok(()), save).map_err(failed))
}

fn encode(slice: &[f64], columns: usize) -> std::io::Result<Vec<u8>> {
    let finite = || slice.iter().copied().filter(|value| value.is_finite());
    let (least, most) = (finite().fold(f64::MAX, f64::min), finite().fold(f64::MIN, f64::max));
    // Each channel rises over a third of the range. The cast clamps, and makes NaN black.
    let colour = |&value: &f64| {
        [0.0, 1.0, 2.0]
            .map(|third| (((value - least) / (most - least) * 3.0 - third) * 255.0) as u8)
    };
    let rows = slice.len() / columns;
    let zoom = LEAST_SIDE.div_ceil(rows.max(columns));
    let line =
        |row: &[f64]| row.iter().flat_map(|value| colour(value).repeat(zoom)).collect::<Vec<_>>();
    let pixels: Vec<u8> = slice.chunks(columns).flat_map(|row| line(row).repeat(zoom)).collect();

    let side = |cells: usize| u32::try_from(cells * zoom).map_err(std::io::Error::other);
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, side(columns)?, side(rows)?);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(bytes)
}
