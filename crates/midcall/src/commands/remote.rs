//! For commands that talk to one server, which the user names.

use midcall_core::address::Origin;
use midcall_egress::{Client, Egress};

use crate::options::{Fatal, NetworkFlags};

/// The address was typed on the command line, so it may be a private one without `--allow`.
pub fn client(network: &NetworkFlags, origin: &Origin) -> Result<Client, Fatal> {
    Ok(Egress::new(network.egress()?)?.client(vec![origin.host.to_string().parse()?]))
}
