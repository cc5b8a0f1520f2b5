//! Every rank greets, and rank 0 prints the greetings in order.

fn main() -> transom::Result<()> {
    transom::launch(4, |world| {
        let greeting = |rank| format!("Hello from rank {rank} of {}", world.size());
        let gathered = world.gather_vecs(greeting(world.rank()).as_bytes(), 0)?;
        for (rank, text) in gathered.iter().flatten().enumerate() {
            assert_eq!(text, greeting(rank).as_bytes());
            println!("{}", String::from_utf8_lossy(text));
        }
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
