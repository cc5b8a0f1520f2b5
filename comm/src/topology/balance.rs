//! The most even grid for a number of ranks (MPI 5.0, section 8.5.2).
//!
//! Handing out prime factors greedily misses good grids (it makes 12 × 6 of 72, not 9 × 8), so
//! this searches the factorisations, and cuts off those that cannot beat the best one so far.

use crate::{Result, bail};

/// More ranks than this would make the search for divisors slow, and no job has them.
const MOST_RANKS: usize = u32::MAX as usize;

/// Replaces the zeros in `dims`, in falling order, so that the product is `ranks`.
///
/// The longest and the shortest of the new sides are as close as they can be. Among such grids,
/// the one with the longest short sides wins.
pub fn balance_dims(ranks: usize, dims: &mut [usize]) -> Result<()> {
    if !(1..=MOST_RANKS).contains(&ranks) {
        bail!(Arg, "a grid has from 1 to {MOST_RANKS} ranks, not {ranks}");
    }
    let fixed = dims
        .iter()
        .filter(|&&side| side != 0)
        .fold(1_usize, |product, &side| product.saturating_mul(side));
    let free = dims.iter().filter(|&&side| side == 0).count();
    if !ranks.is_multiple_of(fixed) || (free == 0 && fixed != ranks) {
        bail!(Dims, "{ranks} ranks cannot fill a grid of {dims:?}, where 0 stands for any length");
    }
    let rest = ranks / fixed;
    // Sides beyond the number of prime factors are 1 anyway, and one of them shows the spread.
    let axes = free.min(rest.ilog2() as usize + 1);
    let mut search = Search { divisors: divisors(rest), axes, sides: Vec::new(), best: Vec::new() };
    search.extend(rest);
    let mut sides = search.best.into_iter();
    for side in dims.iter_mut().filter(|side| **side == 0) {
        *side = sides.next().unwrap_or(1);
    }
    Ok(())
}

/// In rising order.
fn divisors(number: usize) -> Vec<usize> {
    let small: Vec<usize> =
        (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor)).collect();
    let large = small
        .iter()
        .rev()
        .map(|divisor| number / divisor)
        .filter(|divisor| !small.contains(divisor));
    small.iter().copied().chain(large).collect()
}

struct Search {
    divisors: Vec<usize>,
    axes: usize,
    /// The sides chosen so far, in falling order.
    sides: Vec<usize>,
    best: Vec<usize>,
}

fn spread(sides: &[usize]) -> usize {
    sides.first().zip(sides.last()).map_or(usize::MAX, |(longest, shortest)| longest - shortest)
}

impl Search {
    /// Tries the ways to make `rest` out of the remaining sides.
    fn extend(&mut self, rest: usize) {
        let remaining = (self.axes - self.sides.len()) as u32;
        if remaining == 0 {
            let order = spread(&self.best).cmp(&spread(&self.sides));
            if order.then_with(|| self.sides.iter().rev().cmp(self.best.iter().rev())).is_gt() {
                self.best.clone_from(&self.sides);
            }
            return;
        }
        let limit = self.sides.last().copied().unwrap_or(rest);
        // The next side is the longest of those that remain.
        let first = self.divisors.partition_point(|side| side.saturating_pow(remaining) < rest);
        for index in first..self.divisors.len() {
            let side = self.divisors[index];
            let longest = self.sides.first().copied().unwrap_or(side);
            let shortest_useful = longest.saturating_sub(spread(&self.best));
            if side > limit
                || side.saturating_mul(shortest_useful.saturating_pow(remaining - 1)) > rest
            {
                break;
            }
            if rest.is_multiple_of(side) {
                self.sides.push(side);
                self.extend(rest / side);
                self.sides.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    fn balanced(ranks: usize, dims: &[usize]) -> Vec<usize> {
        let mut dims = dims.to_vec();
        balance_dims(ranks, &mut dims).unwrap();
        dims
    }

    #[test]
    fn matches_an_exhaustive_search() {
        for ranks in 1..=600_usize {
            let grids = (1..=ranks).flat_map(|a| (1..=a).map(move |b| vec![a, b, ranks / (a * b)]));
            let grids =
                grids.filter(|grid| grid.iter().product::<usize>() == ranks && grid[2] <= grid[1]);
            let best = grids.min_by_key(|grid| (grid[0] - grid[2], usize::MAX - grid[2]));
            assert_eq!(Some(balanced(ranks, &[0; 3])), best);
        }
    }

    #[test]
    fn keeps_given_sides_and_handles_extremes() {
        assert_eq!(balanced(72, &[0, 0]), [9, 8]);
        assert_eq!(balanced(24, &[0, 3, 0]), [4, 3, 2]);
        assert_eq!(balanced(1, &[]), [0; 0]);
        assert_eq!(balanced(2_147_483_647, &[0, 0]), [2_147_483_647, 1]);
        assert_eq!(balanced(2_095_133_040, &[0; 1000])[..3], [19, 17, 13]);
    }

    #[test]
    fn refuses_what_cannot_be_filled() {
        let class =
            |ranks, dims: &[usize]| balance_dims(ranks, &mut dims.to_vec()).unwrap_err().class();
        assert_eq!(class(7, &[0, 3, 0]), ErrorClass::Dims);
        assert_eq!(class(6, &[3]), ErrorClass::Dims);
        assert_eq!(class(6, &[usize::MAX, 2]), ErrorClass::Dims);
        assert_eq!(class(0, &[0]), ErrorClass::Arg);
    }
}
