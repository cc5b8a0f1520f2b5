//! `transom checkpoint export`: an XDMF file that points into the `.npy` files of a series.
//!
//! Arrays of one shape lie on one grid of points, a unit apart, with the fastest axis as x.
//! Only arrays' names and our own folders' names go into the file, and they need no escaping.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::Write;
use std::path::Path;

use transom::Order;
use transom_array::checkpoint::{self, Entry, Listed, Manifest, counts_name};
use transom_array::{Kind, Scalar};

use crate::Outcome;

const FILE: &str = "checkpoints.xdmf";

/// The attributes on each grid, by its lengths along z, y and x.
type Grids = BTreeMap<[usize; 3], String>;

pub fn export(root: &Path, out: &mut impl Write) -> Outcome {
    let (mut series, mut left_out) = (BTreeMap::new(), BTreeSet::new());
    for listed in checkpoint::list(root)? {
        let manifest = listed.manifest.clone();
        match manifest.and_then(|it| Ok((it.step, grids_of(root, &listed, &it, &mut left_out)?))) {
            // Of two that have the same step, the newer counts.
            Ok((step, grids)) => drop(series.insert(step, grids)),
            Err(error) => writeln!(out, "left out a checkpoint: {error}")?,
        }
    }
    if !left_out.is_empty() {
        let names = Vec::from_iter(left_out).join(", ");
        writeln!(out, "left out, since they are not real numbers on 1 to 3 axes: {names}")?;
    }
    series.retain(|_, grids| !grids.is_empty());
    if series.is_empty() {
        return Err(format!("there is nothing to show in {}", root.display()).into());
    }
    let path = root.join(FILE);
    std::fs::write(&path, document(&series)?)
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    let steps = Vec::from_iter(series.keys().map(u64::to_string)).join(", ");
    Ok(writeln!(out, "wrote {} with step {steps}", path.display())?)
}

fn grids_of(
    root: &Path,
    listed: &Listed,
    manifest: &Manifest,
    left_out: &mut BTreeSet<String>,
) -> transom::Result<Grids> {
    let mut grids = Grids::new();
    let lists = manifest.arrays.iter().map(|entry| [entry.name.clone(), counts_name(&entry.name)]);
    let of_lists: BTreeSet<String> =
        lists.filter(|[_, counts]| manifest.entry(counts).is_ok()).flatten().collect();
    for entry @ Entry { name, shape, .. } in &manifest.arrays {
        let is_grid =
            (1..=3).contains(&shape.len()) && !shape.contains(&0) && !of_lists.contains(name);
        let Some((kind, bytes)) = entry.element.scalar().and_then(number_type).filter(|_| is_grid)
        else {
            left_out.insert(name.clone());
            continue;
        };
        let (header, mut lens) = (listed.header(entry)?, [1; 3]);
        lens[3 - shape.len()..].copy_from_slice(shape);
        if header.order == Order::Fortran {
            lens[3 - shape.len()..].reverse();
        }
        let file =
            listed.folder.strip_prefix(root).unwrap_or(&listed.folder).join(entry.file_name());
        *grids.entry(lens).or_default() += &format!(
            r#"     <Attribute Name="{name}" AttributeType="Scalar" Center="Node">
      <DataItem Format="Binary" Endian="Native" Seek="{}" NumberType="{kind}" Precision="{bytes}" Dimensions="{}">{}</DataItem>
     </Attribute>
"#,
            header.data_offset(),
            spaced(lens),
            file.display()
        );
    }
    Ok(grids)
}

fn number_type(Scalar { kind, bytes }: Scalar) -> Option<(&'static str, usize)> {
    let name = match (kind, bytes) {
        (Kind::Float, 4 | 8) => "Float",
        (Kind::Signed, 1) => "Char",
        (Kind::Signed, _) => "Int",
        (Kind::Bool | Kind::Unsigned, 1) => "UChar",
        (Kind::Unsigned, 2 | 4) => "UInt",
        // XDMF has no such unsigned type.
        (Kind::Unsigned, _) => "Int",
        _ => return None,
    };
    Some((name, bytes))
}

fn spaced(lens: [usize; 3]) -> String {
    lens.map(|len| len.to_string()).join(" ")
}

fn document(series: &BTreeMap<u64, Grids>) -> Result<String, std::fmt::Error> {
    let mut text = String::from("<?xml version=\"1.0\"?>\n<Xdmf Version=\"2.0\">\n <Domain>\n");
    for lens in BTreeSet::from_iter(series.values().flat_map(Grids::keys)) {
        let (name, dimensions) = (spaced(*lens).replace(' ', "x"), spaced(*lens));
        writeln!(
            text,
            r#"  <Grid Name="{name}" GridType="Collection" CollectionType="Temporal">"#
        )?;
        for (step, attributes) in
            series.iter().filter_map(|(step, grids)| Some((step, grids.get(lens)?)))
        {
            writeln!(
                text,
                r#"    <Grid Name="{name}" GridType="Uniform">
     <Time Value="{step}"/>
     <Topology TopologyType="3DCoRectMesh" Dimensions="{dimensions}"/>
     <Geometry GeometryType="ORIGIN_DXDYDZ">
      <DataItem Format="XML" NumberType="Float" Dimensions="3">0 0 0</DataItem>
      <DataItem Format="XML" NumberType="Float" Dimensions="3">1 1 1</DataItem>
     </Geometry>
{attributes}    </Grid>"#
            )?;
        }
        text += "  </Grid>\n";
    }
    Ok(text + " </Domain>\n</Xdmf>\n")
}
