//! Gives a runtime the variables of its login.

use std::path::Path;

use proofmark_sandbox::{Program, place};

use super::home::OWN_FILES;
use crate::resolve::ModelAccess;
use crate::trial::Context;

/// Moves a token from the file `$0` into a pipe, and runs the runtime. A variable would stay in
/// `/proc/PID/environ` for every tool to read, while a pipe is empty once the runtime has read it.
const THROUGH_PIPE: &str =
    r#"exec 4<&0; { read -r token <"$0" && : >"$0" && echo "$token"; } | "$@" 3<&0 <&4 4<&-"#;

pub(super) fn hand_over(
    Context { binding, sandbox, .. }: &Context,
    program: &mut Program,
) -> Result<(), String> {
    let Ok(ModelAccess::Login { variables, .. }) = &binding.access else { return Ok(()) };
    let mut values = variables.iter().filter_map(|name| Some((name, binding.host.variable(name)?)));
    let Some(announcement) =
        binding.descriptor.login.as_ref().and_then(|login| login.by_pipe.clone())
    else {
        program.variables.extend(values.map(|(name, value)| (name.clone(), value.into())));
        return Ok(());
    };
    let Some((_, token)) = values.next() else { return Ok(()) };
    let (home, name) = (sandbox.scratch.home(), format!("{OWN_FILES}/login"));
    place(&home, Path::new(&name), |path| std::fs::write(path, format!("{}\n", token.trim())))
        .map_err(|error| format!("cannot prepare the runtime's home: {error}"))?;
    program.variables.insert(announcement, "3".into());
    program.starts.push(program.argv[0].clone());
    let file = sandbox.inside(&home.join(&name)).to_string();
    program.argv.splice(..0, ["/bin/sh".into(), "-c".into(), THROUGH_PIPE.into(), file]);
    Ok(())
}
