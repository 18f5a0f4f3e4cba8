//! libFuzzer aborts at any panic, even at one that the product catches.

/// Lets a panic unwind. One that nothing catches is still a crash.
pub fn let_panics_unwind() {
    drop(std::panic::take_hook());
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // Those of these readers are expected, and would flood the output.
        let file = panic.location().map_or("", |at| at.file());
        if !["brush-parser", "calamine-", "minijinja-", "parquet-"]
            .iter()
            .any(|name| file.contains(name))
        {
            print(panic);
        }
    }));
}
