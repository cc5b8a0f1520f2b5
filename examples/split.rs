//! Even and odd ranks form two teams, and each team adds up its ranks.

use transom::op::Sum;

fn main() -> transom::Result<()> {
    transom::launch(5, |world| {
        let parity = world.rank() % 2;
        let team = world.split(parity)?;
        let total = team.all_reduce_value(world.rank(), Sum)?;
        assert_eq!(total, (parity..world.size()).step_by(2).sum::<usize>());
        if team.rank() == 0 {
            println!("the {} ranks of team {parity} add up to {total}", team.size());
        }
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
