//! A token goes round the ranks, and each adds to it.

#[derive(Clone, Copy, Default, transom::Element)]
struct Token {
    hops: u32,
    sum: usize,
}

fn main() -> transom::Result<()> {
    transom::launch(4, |world| {
        let (rank, size) = (world.rank(), world.size());
        let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);

        let mut token = Token::default();
        if rank > 0 {
            world.receive(&mut token, previous, 0)?;
        }
        world.send(&Token { hops: token.hops + 1, sum: token.sum + rank }, next, 0)?;
        if rank == 0 {
            world.receive(&mut token, previous, 0)?;
            println!("after {} hops, the ranks add up to {}", token.hops, token.sum);
            assert_eq!(token.sum, (0..size).sum::<usize>());
        }
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
