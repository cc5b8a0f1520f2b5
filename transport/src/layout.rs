//! The host of each rank, in the room that its pattern takes: ranks in blocks on equal hosts are one entry.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Consecutive ranks that fill consecutive hosts, as many on `each`.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Block {
    first_rank: u32,
    first_host: u32,
    hosts: u32,
    each: u32,
}

impl Block {
    fn end(self) -> usize {
        self.first_rank as usize + self.hosts as usize * self.each as usize
    }
}

/// Where the ranks of a job run. Hosts are numbered from 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout(Vec<Block>);

impl FromIterator<usize> for Layout {
    fn from_iter<I: IntoIterator<Item = usize>>(hosts: I) -> Layout {
        let (mut hosts, mut layout) = (hosts.into_iter().peekable(), Layout::default());
        while let Some(host) = hosts.next() {
            let each = 1 + std::iter::from_fn(|| hosts.next_if_eq(&host)).count() as u32;
            let (first_rank, first_host) = (layout.size() as u32, host as u32);
            match layout.0.last_mut() {
                Some(last) if last.each == each && last.first_host + last.hosts == first_host => {
                    last.hosts += 1
                }
                _ => layout.0.push(Block { first_rank, first_host, hosts: 1, each }),
            }
        }
        layout
    }
}

impl Layout {
    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.last().map_or(0, |last| last.end())
    }

    /// One more than the highest number of a host.
    pub fn hosts(&self) -> usize {
        self.0.iter().map(|block| block.first_host + block.hosts).max().unwrap_or(0) as usize
    }

    /// The host of `rank`, which must be one of the job.
    pub fn host_of(&self, rank: usize) -> usize {
        let block = self.0[self.0.partition_point(|block| block.end() <= rank)];
        (block.first_host + (rank as u32 - block.first_rank) / block.each) as usize
    }

    /// The ranks of `host`, in ascending order.
    pub fn ranks_on(&self, host: usize) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(move |block| {
            let place = (host as u32).checked_sub(block.first_host).filter(|&it| it < block.hosts);
            let first = place.map(|place| (block.first_rank + place * block.each) as usize);
            first.into_iter().flat_map(|first| first..first + block.each as usize)
        })
    }

    /// Its form for another process.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// Reads that.
    pub fn from_bytes(bytes: &[u8]) -> Layout {
        Layout(bytes.chunks(size_of::<Block>()).flat_map(Block::read_from_bytes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_the_list_would() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..500 {
            let runs = (0..random.usize(1..12)).map(|_| (random.usize(..4), random.usize(1..3)));
            let list: Vec<usize> = runs.flat_map(|(host, len)| vec![host; len]).collect();
            let layout = Layout::from_bytes(Layout::from_iter(list.clone()).as_bytes());
            assert_eq!(Vec::from_iter((0..layout.size()).map(|it| layout.host_of(it))), list);
            assert_eq!(layout.hosts(), list.iter().max().unwrap() + 1);
            for host in 0..5 {
                assert!(layout.ranks_on(host).eq((0..list.len()).filter(|&it| list[it] == host)));
            }
        }
    }

    #[test]
    fn regular_layouts_are_short() {
        assert_eq!(Layout::from_iter((0..100_000).map(|rank| rank / 100)).0.len(), 1);
        assert_eq!(Layout::from_iter((0..100_000).map(|rank| rank % 1000)).0.len(), 100);
    }
}
