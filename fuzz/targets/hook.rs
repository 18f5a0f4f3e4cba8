//! libFuzzer aborts at any panic, even at one that the product catches.

/// Lets a panic unwind. One that nothing catches is still a crash.
pub fn let_panics_unwind() {
    drop(std::panic::take_hook());
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // Those of the shell's parser are expected, and would flood the output.
        if !panic.location().is_some_and(|at| at.file().contains("brush-parser")) {
            print(panic);
        }
    }));
}
