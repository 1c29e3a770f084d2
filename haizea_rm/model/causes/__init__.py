"""Why a lease is as it is: `cause` has the values that code decides by, and `wording` their words."""
