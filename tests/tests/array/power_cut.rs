//! A simulated power cut after each system call of a real save.
//!
//! The model promises what POSIX does and no more. A change to a folder is durable once that
//! folder is synced, and a file's data once the file is. Of all else any subset may survive.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use transom_array::checkpoint;
use transom_tests::Abi;

use crate::support::{Saver, Shim};

type Inode = usize;
/// What each name in each folder refers to. The root is inode 0.
type Names = BTreeMap<(Inode, String), Inode>;

#[derive(Clone, PartialEq)]
enum Change {
    /// Names in a folder are set or removed, all at once.
    Names(Inode, Vec<(String, Option<Inode>)>),
    /// A file gets its data.
    Data(Inode),
}

#[derive(Clone, Default)]
struct Disk {
    /// Each inode's final data; `None` for a folder.
    data: Vec<Option<Vec<u8>>>,
    visible: Names,
    durable: Names,
    pending: Vec<Change>,
}

/// Each path that survives, and whether with its data.
type Image = BTreeMap<PathBuf, (Inode, bool)>;

fn apply(names: &mut Names, change: &Change) {
    let Change::Names(folder, entries) = change else { return };
    for (name, inode) in entries {
        match inode {
            Some(inode) => names.insert((*folder, name.clone()), *inode),
            None => names.remove(&(*folder, name.clone())),
        };
    }
}

impl Disk {
    fn of(root: &Path) -> Disk {
        let mut disk = Disk::default();
        disk.load(root);
        Disk { durable: disk.visible.clone(), ..disk }
    }

    fn load(&mut self, path: &Path) -> Inode {
        let inode = self.data.len();
        self.data.push(fs::read(path).ok());
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let child = self.load(&entry.path());
            self.visible.insert((inode, entry.file_name().into_string().unwrap()), child);
        }
        inode
    }

    fn find(&self, path: &str) -> Option<Inode> {
        path.split('/')
            .skip(1)
            .try_fold(0, |folder, name| self.visible.get(&(folder, name.into())).copied())
    }

    /// Plays one logged call. New files take their data from where they end up, below `root`.
    fn play(&mut self, [call, path, other]: &[String; 3], root: &Path) {
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        let entries = match (call.as_str(), self.find(parent), self.find(path)) {
            ("write", _, Some(file)) => {
                self.pending.retain(|change| *change != Change::Data(file));
                return self.pending.push(Change::Data(file));
            }
            ("sync", _, Some(inode)) => {
                let is_its = |change: &mut Change| matches!(*change, Change::Names(its, _) | Change::Data(its) if its == inode);
                return self
                    .pending
                    .extract_if(.., is_its)
                    .for_each(|change| apply(&mut self.durable, &change));
            }
            ("create" | "mkdir", Some(_), None) => {
                let end = root.join(path[1..].replace(".partial", ""));
                self.data.push((call == "create").then(|| fs::read(end).unwrap()));
                vec![(name.into(), Some(self.data.len() - 1))]
            }
            ("create" | "mkdir", ..) => return,
            ("remove", _, Some(_)) => vec![(name.into(), None)],
            ("rename", _, inode @ Some(_)) => {
                vec![(name.into(), None), (other.strip_prefix(parent).unwrap()[1..].into(), inode)]
            }
            _ => panic!("the model cannot {call} {path}"),
        };
        let change = Change::Names(self.find(parent).unwrap(), entries);
        apply(&mut self.visible, &change);
        self.pending.push(change);
    }

    fn images(&self) -> impl Iterator<Item = Image> {
        (0..1usize << self.pending.len()).map(|subset| {
            let (mut names, mut lost) = (self.durable.clone(), Vec::new());
            for (index, change) in self.pending.iter().enumerate() {
                if subset >> index & 1 == 1 { apply(&mut names, change) } else { lost.push(change) }
            }
            let (mut image, mut folders) = (Image::new(), vec![(0, PathBuf::new())]);
            while let Some((folder, path)) = folders.pop() {
                for ((_, name), &inode) in names.iter().filter(|((parent, _), _)| *parent == folder)
                {
                    image.insert(path.join(name), (inode, !lost.contains(&&Change::Data(inode))));
                    folders.push((inode, path.join(name)));
                }
            }
            image
        })
    }

    /// The step that a restart would find, or what is damaged.
    fn restart(&self, image: &Image) -> Result<Option<u64>, String> {
        // Thousands of disks are made, which is quickest in memory.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        for (path, &(inode, has_data)) in image {
            let path = root.path().join(path);
            match &self.data[inode] {
                None => fs::create_dir(path).unwrap(),
                Some(data) if has_data => fs::write(path, data).unwrap(),
                Some(data) => fs::write(path, vec![0; data.len()]).unwrap(),
            }
        }
        let mut newest = None;
        for listed in checkpoint::list(&root.path().join("run/saved")).unwrap_or_default() {
            listed.verify().map_err(|error| error.to_string())?;
            newest = Some(listed.manifest.unwrap().step);
        }
        Ok(newest)
    }
}

/// Cuts the power after each call, and returns the number of different disks that result.
fn sweep<'a>(
    mut disk: Disk,
    calls: impl Iterator<Item = &'a [String; 3]>,
    root: &Path,
    old: Option<u64>,
) -> Result<usize, String> {
    let new = Some(old.map_or(1, |step| step + 1));
    let mut seen = BTreeSet::new();
    for call in calls {
        disk.play(call, root);
        for image in disk.images().filter(|image| seen.insert(image.clone())) {
            let step =
                disk.restart(&image).map_err(|damage| format!("after {call:?}: {damage}"))?;
            if step != old && step != new {
                return Err(format!("after {call:?} a restart finds {step:?}"));
            }
        }
    }
    match disk.images().find(|image| disk.restart(image) != Ok(new)) {
        Some(image) => Err(format!("the finished save is not durable: {image:?}")),
        None => Ok(seen.len()),
    }
}

#[test]
fn a_restart_finds_the_old_checkpoint_or_the_new_one_and_every_sync_is_needed_for_that() {
    let (saver, shim) = (Saver::new(Abi::Standard), Shim::new());
    for (old, script) in [(None, "1 save 1"), (Some(1), "1 save 2")] {
        let before = Disk::of(&saver.root);
        let (_, calls) = shim.run(&saver, script, None);
        let disks = sweep(before.clone(), calls.iter(), &saver.root, old).unwrap();
        println!("{} calls, {disks} disks", calls.len());

        let syncs: BTreeSet<_> = calls.iter().filter(|call| call[0] == "sync").collect();
        assert!(syncs.len() >= 5, "{calls:?}");
        for left_out in syncs {
            let others = calls.iter().filter(|&call| call != left_out);
            assert!(sweep(before.clone(), others, &saver.root, old).is_err(), "{left_out:?}");
        }
    }
}
