"""What users do in the dashboard. `dashboard.rs` starts a server for each scene."""
