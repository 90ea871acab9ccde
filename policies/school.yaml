# yaml-language-server: $schema=policy.schema.json
#
# A school with staff, juniors, seniors and an exam room.
# Copy it together with the three essentials-*.txt files, which must lie in the same folder:
#   install -D -m 644 policies/school.yaml /etc/verdictd/policy.yaml
#   install -m 644 policies/essentials-*.txt /etc/verdictd/
# Put in your own addresses, users and time zone, then run `verdictd policy check` on it.

timezone: Europe/Berlin

# For a first week's trial, `monitor-model` lets the lists act while the model only records.
mode: enforce

# The model catches sites that no list holds yet. Feeds catch the known ones.
# They are downloaded when the daemon starts, and the last good copy serves while the network is down.
feeds:
  # The categorised lists of Université Toulouse Capitole (CC BY-SA 4.0), updated daily. Only these folders are used.
  - name: ut1
    source: https://dsi.ut-capitole.fr/blacklists/download/blacklists.tar.gz
    refresh: 24h
    categories:
      adult: adult
      gambling: gambling
      phishing: phishing
      malware: malware
      # The rest are the feed's own categories: the model has no score for them.
      drogue: drugs
      agressif: violence        # hate and violence
      dangerous_material: weapons
      warez: piracy
      dating: dating
      redirector: proxy         # web proxies. `strict_redirector` would block search engines too
      vpn: vpn
      doh: doh                  # DNS over HTTPS
      games: games
      social_networks: social

  # What abuse.ch's URLhaus sees spreading malware now, as the malware-filter project republishes it twice a day (CC0).
  - name: urlhaus
    source: https://malware-filter.gitlab.io/malware-filter/urlhaus-filter-online.txt
    category: malware
    refresh: 12h
  # URLhaus itself is fresher, but needs a key from auth.abuse.ch, whose terms you should read.
  # Put URLHAUS_KEY=... in the daemon's environment: under systemd, in /etc/verdictd/environment.
  # - {name: urlhaus-direct, source: "https://urlhaus-api.abuse.ch/v2/files/exports/${URLHAUS_KEY}/recent.csv", category: malware, refresh: 1h}

  # HaGeZi's lists (GPL-3.0), updated daily. gitlab.com/hagezi/mirror has the same files.
  - name: hagezi-bypass         # proxies, VPNs, Tor and encrypted DNS
    source: https://raw.githubusercontent.com/hagezi/dns-blocklists/main/wildcard/doh-vpn-proxy-bypass-onlydomains.txt
    category: proxy
    refresh: 24h
  - name: hagezi-dyndns         # dynamic DNS, where many short-lived proxies live
    source: https://raw.githubusercontent.com/hagezi/dns-blocklists/main/wildcard/dyndns-onlydomains.txt
    category: dynamic-dns
    refresh: 24h
  - name: hagezi-piracy
    source: https://raw.githubusercontent.com/hagezi/dns-blocklists/main/wildcard/anti.piracy-onlydomains.txt
    category: piracy
    refresh: 24h

  # ShadowWhisperer's short list of gore and shock sites (Unlicense). It seldom changes.
  - name: shock
    source: https://raw.githubusercontent.com/ShadowWhisperer/BlockLists/master/Lists/Shock
    category: violence
    refresh: 7d

# What these feeds do NOT cover. For these subjects, add a list that you licence, or your own blacklist.
# - Self-harm, suicide and eating disorders: we know of no open list, and nothing here blocks them.
# - Weapons: no open list covers shops or advice. UT1 has some 50 sites about making bombs and the like.
# - Extremism: no open list. Hate and violence have about 500 sites here, and drugs about 1,000.
# - New proxies: in a trial, these lists held about a third of the links that pupils pass round.

# The top level is written for pupils, so that a new group starts strict. Only `staff` loosens it.
safe_search: true               # enforced by the proxy: see the Squid files under integrations/
ip_addresses: block             # a bare public address gets round every list of names

categories:
  # The warning page offers no way on to these.
  adult: {continue: false}
  phishing: {continue: false}
  malware: {continue: false}
  # A feed's category is on until a place switches it off. These are ways round the filter.
  proxy: {enabled: true}
  vpn: {enabled: true}
  doh: {enabled: true}
  dynamic-dns: {enabled: true}
  # Switched on by the groups below.
  games: {enabled: false}
  social: {enabled: false}

# Your own entries beat feeds and the model. A long list goes in a file: {file: lists/allowed.txt}
whitelist:
  - school.example
  - {file: essentials-devices.txt}
  - {file: essentials-lessons.txt}
  - {file: essentials-helplines.txt}

blacklist:
  - essay-mill.example

# The first group that holds the client applies.
groups:
  # First, so that it holds whoever sits there.
  - name: exam-room
    clients: [10.0.40.0/24]
    default: block              # nothing but this group's whitelist,
    inherit: false              # since the one above would open learning sites and video calls
    whitelist: &exam-sites [exams.example, school.example, {file: essentials-devices.txt}]
    # This closes Google's and Microsoft's sign-in too. If managed devices need it, add these to the line above:
    #   accounts.google.com, accounts.gstatic.com, ssl.gstatic.com, www.gstatic.com (and your country's, such as accounts.google.de)
    #   login.microsoftonline.com, login.live.com, aadcdn.msauth.net, aadcdn.msftauth.net

  - name: staff
    # `group:` is a directory group that the proxy passes. Users go in as "user:NAME", or {file: lists/staff.txt}.
    clients: [10.0.10.0/24, "group:Teachers"]
    safe_search: false
    ip_addresses: allow
    categories:
      adult: {continue: true}

  - name: seniors
    clients: [10.0.30.0/24, "group:Seniors"]
    schedules:
      # Games and social networks are blocked in lessons, but not over lunch or in the holidays.
      - &lessons
        name: Lessons
        days: [mon-fri]
        except: ["2027-07-20..2027-08-31", "2027-12-23..2028-01-02"]    # your holidays; both ends count
        from: "08:00"
        to: "12:30"
        categories:
          games: {enabled: true}
          social: {enabled: true}
      - {<<: *lessons, from: "13:30", to: "16:00"}
      # An exam on one morning. Keep it last, so that no other schedule adds to it.
      # - {name: Maths exam, dates: ["2030-05-14"], from: "09:00", to: "11:00", default: block, inherit: false, whitelist: *exam-sites}

  - name: juniors
    clients: [10.0.20.0/24, "group:Juniors"]
    warnings: {continue: false}
    categories:
      adult: {block: 0.70}      # catches more, and blocks more good sites: `verdictd tune` shows how many
      games: {enabled: true}
      social: {enabled: true}
    whitelist: [scratch.mit.edu]

# A client that no group holds gets the strictest treatment.
default_group: juniors

# An edit that fails one of these is refused, and the last good policy goes on serving.
tests:
  - {url: "https://essay-mill.example/", client: 10.0.30.5, verdict: BLOCK}
  - {url: "https://www.school.example/", client: 10.0.40.5, verdict: ALLOW}
  - {url: "https://exams.example/", client: 10.0.40.5, verdict: ALLOW}
  - {url: "https://news.example/", client: 10.0.40.5, groups: [Teachers], verdict: BLOCK}
  - {url: "https://www.khanacademy.org/", client: 10.0.40.5, verdict: BLOCK}
  - {url: "https://www.childline.org.uk/", client: 10.0.20.5, verdict: ALLOW}
  - {url: "170.114.52.2:443", client: 10.0.20.5, verdict: ALLOW}    # Zoom
  - {url: "https://scratch.mit.edu/", client: 10.0.20.5, verdict: ALLOW}
  - {url: "http://203.0.113.7/", client: 10.0.20.5, verdict: BLOCK}
