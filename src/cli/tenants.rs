//! `promptmill tenants`.

use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::exit::{Exit, Stop};
use super::terminal::{Reporter, fields, say};
use crate::config::Settings;
use crate::domain::{Money, Policy};
use crate::service::{Services, check_tenant_name};

#[derive(Subcommand)]
pub enum TenantsCommand {
    /// Change a tenant's limits; the value `none` removes a limit
    Set {
        tenant: String,
        #[command(flatten)]
        limits: Box<Limits>,
    },
    /// Show a tenant's limits and what it has spent
    Show { tenant: String },
    /// Print the secret that verifies a tenant's webhooks
    WebhookSecret { tenant: String },
}

#[derive(Args)]
pub struct Limits {
    /// Requests a minute, over all its jobs
    #[arg(long, value_name = "N")]
    rpm: Option<Limit<NonZeroU64>>,
    /// Tokens a minute, over all its jobs
    #[arg(long, value_name = "N")]
    tpm: Option<Limit<NonZeroU64>>,
    /// Jobs that one user_id runs at once; the rest wait in order
    #[arg(long, value_name = "N")]
    jobs_per_user: Option<Limit<NonZeroU32>>,
    /// The most that it may spend in total or, as 50/month, in each calendar month (UTC)
    #[arg(long, value_name = "USD[/month]")]
    budget: Option<Limit<Budget>>,
    /// The providers that it may use, separated by commas
    #[arg(long, value_name = "NAMES")]
    providers: Option<Limit<String>>,
    /// The models that it may use, separated by commas
    #[arg(long, value_name = "NAMES")]
    models: Option<Limit<String>>,
    /// The queues that it may use, separated by commas
    #[arg(long, value_name = "NAMES")]
    queues: Option<Limit<String>>,
    /// The tools and MCP servers that it may use, separated by commas
    #[arg(long, value_name = "NAMES")]
    tools: Option<Limit<String>>,
}

#[derive(Clone, Copy)]
struct Budget {
    amount: Money,
    is_monthly: bool,
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let monthly = text.strip_suffix("/month");
        let amount = monthly.unwrap_or(text).parse().ok().and_then(Money::from_usd);
        let amount = amount.ok_or("give US dollars, 0 or more, such as 50 or 50/month")?;
        Ok(Self { amount, is_monthly: monthly.is_some() })
    }
}

/// A value, or `none`.
#[derive(Clone)]
struct Limit<T>(Option<T>);

impl<T: FromStr> FromStr for Limit<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}

fn set<T, U>(field: &mut Option<U>, limit: Option<&Limit<T>>, convert: impl Fn(&T) -> U) {
    if let Some(Limit(limit)) = limit {
        *field = limit.as_ref().map(convert);
    }
}

#[derive(Serialize)]
struct TenantReport {
    tenant: String,
    rpm: Option<u64>,
    tpm: Option<u64>,
    jobs_per_user: Option<u32>,
    budget_usd: Option<f64>,
    budget_is_monthly: bool,
    providers: Option<Vec<String>>,
    models: Option<Vec<String>>,
    queues: Option<Vec<String>>,
    tools: Option<Vec<String>>,
    cost_usd: f64,
    month_cost_usd: f64,
}

pub async fn run(
    settings: &Settings,
    command: TenantsCommand,
    reporter: &Reporter,
) -> Result<Exit, Stop> {
    let services = settings.open().await?;
    let (TenantsCommand::Set { tenant, .. }
    | TenantsCommand::Show { tenant }
    | TenantsCommand::WebhookSecret { tenant }) = &command;
    check_tenant_name(tenant)?;
    match &command {
        TenantsCommand::Set { limits, .. } => {
            change_limits(&services, tenant, limits).await?;
            show(&services, tenant, reporter).await?;
        }
        TenantsCommand::Show { .. } => show(&services, tenant, reporter).await?,
        TenantsCommand::WebhookSecret { .. } => {
            let secret = services.webhooks.sender.secret_of(tenant);
            say(secret.map_err(|refusal| Stop::usage(refusal.to_string()))?)?;
        }
    }
    Ok(Exit::Success)
}

async fn change_limits(services: &Services, tenant: &str, limits: &Limits) -> Result<(), Stop> {
    let names =
        |list: &String| list.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
    let queues = limits.queues.iter().flat_map(|queues| &queues.0).flat_map(names);
    queues.into_iter().try_for_each(|queue| services.setup().check_queue(&queue))?;
    for provider in limits.providers.iter().flat_map(|providers| &providers.0).flat_map(names) {
        services.setup().upstream(&provider)?;
    }
    let change = |policy: &mut Policy| {
        set(&mut policy.rates.rpm, limits.rpm.as_ref(), |rpm| rpm.get());
        set(&mut policy.rates.tpm, limits.tpm.as_ref(), |tpm| tpm.get());
        set(&mut policy.jobs_per_user, limits.jobs_per_user.as_ref(), |jobs| jobs.get());
        if let Some(Limit(budget)) = limits.budget {
            policy.budget = budget.map(|budget| budget.amount);
            policy.is_budget_monthly = budget.is_some_and(|budget| budget.is_monthly);
        }
        set(&mut policy.providers, limits.providers.as_ref(), names);
        set(&mut policy.models, limits.models.as_ref(), names);
        set(&mut policy.queues, limits.queues.as_ref(), names);
        set(&mut policy.tools, limits.tools.as_ref(), names);
    };
    services.tenants.change_policy(tenant, change).await?;
    Ok(())
}

async fn show(services: &Services, tenant: &str, reporter: &Reporter) -> Result<(), Stop> {
    let Policy {
        rates,
        jobs_per_user,
        budget,
        models,
        queues,
        tools,
        is_budget_monthly,
        providers,
    } = Policy::clone(&*services.tenants.policy(tenant).await?);
    let account = services.tenants.account(tenant).await?;
    let cost = account.spending().cost;
    let month_cost = cost - account.before_this_month().cost;
    let period = if is_budget_monthly { " a month" } else { "" };
    let text = fields([
        ("tenant", Some(tenant.to_owned())),
        ("spent", Some(cost.to_string())),
        ("spent this month", Some(month_cost.to_string())),
        ("budget", budget.map(|budget| format!("{budget}{period}"))),
        ("requests a minute", rates.rpm.map(|rpm| rpm.to_string())),
        ("tokens a minute", rates.tpm.map(|tpm| tpm.to_string())),
        ("jobs per user", jobs_per_user.map(|jobs| jobs.to_string())),
        ("providers", providers.as_ref().map(|providers| providers.join(", "))),
        ("models", models.as_ref().map(|models| models.join(", "))),
        ("queues", queues.as_ref().map(|queues| queues.join(", "))),
        ("tools", tools.as_ref().map(|tools| tools.join(", "))),
    ]);
    let (tenant, budget_usd, cost_usd) = (tenant.to_owned(), budget.map(Money::usd), cost.usd());
    let report = TenantReport {
        tenant,
        rpm: rates.rpm,
        tpm: rates.tpm,
        jobs_per_user,
        budget_usd,
        budget_is_monthly: is_budget_monthly,
        providers,
        models,
        queues,
        tools,
        cost_usd,
        month_cost_usd: month_cost.usd(),
    };
    reporter.report(&report, || text)
}
