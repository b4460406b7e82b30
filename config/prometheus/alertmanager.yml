# One incident is one page. Copy the route's group_by and the inhibit rules into your own settings, and give the
# receivers their addresses.
route:
  receiver: tickets
  # Without alertname here, all that is wrong with one service arrives as one notification.
  group_by: [namespace, job]
  group_wait: 30s
  routes:
    - matchers: [severity="critical"]
      receiver: pager

receivers:
  - name: pager
  - name: tickets

# A cause holds back its symptoms. Only a critical alert holds back another that is critical.
inhibit_rules:
  - source_matchers: ['alertname=~"Truetail(ServiceDown|TargetDown)"', severity="critical"]
    target_matchers: ['alertname=~"Truetail(CrashLooping|ServiceFrozen|RequestsHanging|RequestsFailing|BudgetBurnFast)"']
    equal: [namespace, job]
  - source_matchers: [alertname="TruetailCrashLooping", severity="critical"]
    target_matchers: ['alertname=~"Truetail(ServiceFrozen|RequestsHanging|RequestsFailing|BudgetBurnFast)"']
    equal: [namespace, job]
  - source_matchers: [alertname="TruetailRequestsHanging"]
    target_matchers: ['alertname=~"Truetail(RequestsFailing|BudgetBurnFast)"']
    equal: [namespace, job, route]
  - source_matchers: [alertname="TruetailRequestsFailing"]
    target_matchers: [alertname="TruetailBudgetBurnFast"]
    equal: [namespace, job, route]
  # A frozen service that has traffic has already paged through its requests.
  - source_matchers: ['alertname=~"Truetail(RequestsHanging|RequestsFailing)"']
    target_matchers: [alertname="TruetailServiceFrozen"]
    equal: [namespace, job]
  - source_matchers: ['alertname=~"Truetail.+"', severity="critical"]
    target_matchers: ['alertname=~"Truetail(HonestP99High|BudgetBurnSlow|CallersGivingUp|StreamsBroken|Shedding|LittleHeadroom|AcceptQueueOverflow)"']
    equal: [namespace, job]
  - source_matchers: [alertname="TruetailLongReplies"]
    target_matchers: [alertname="TruetailBudgetBurnSlow"]
    equal: [namespace, job, route]
