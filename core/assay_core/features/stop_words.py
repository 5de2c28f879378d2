"""Words that say nothing of a subject. In a profile they would only use up a row's weight."""

ENGLISH = """
a able about above across actually after again against ago agree all almost alone along already also
although always am among an and another answer any anybody anyone anything anyway anywhere
apparently appear appears appreciate appreciated are around as ask asked asking assume at available
away bad based basically be became because become becomes been before behind being believe below
best better between big bit both but by call called came can cannot certain certainly clearly come
comes coming consider considered could couldn couple course currently d day days definitely did didn
different do does doesn doing don done during each earlier easy either else enough entire especially
etc even ever every everybody everyone everything exactly example except fact far feel few find fine
first five following for found four from further general generally get gets getting give given gives
go goes going gone good got gotten great guess had half happen happened happens has hasn have haven
having he hear heard hello help her here hi him himself his hope how however i idea ideas if
important in include includes including indeed info instead interested interesting into is isn it
its itself just keep kind knew know known knows last later least less let like likely little ll long
look looked looking looks lot lots m made make makes making many matter may maybe me mean means
mention mentioned might mind more most much must my myself near need needed needs neither never new
next nice no nobody non none nor not note nothing now obviously of off often oh ok old on once one
ones only opinion opinions or original other others otherwise our out over own particular people per
perhaps person place please point possible possibly pretty probably problem problems put question
questions quite rather re read real really reason recent recently regarding regards remember s said
same saw say saying says second see seem seemed seems seen send sent several shall she should
shouldn similar simple simply since so some somebody someone something sometimes somewhat somewhere
soon sorry sort still stuff such suggest suppose supposed sure t take taken takes taking talk
talking tell than thank thanks that the their them themselves then there therefore these they thing
things think thinking this those thought three through thus time times to today together told too
took tried true try trying two under understand unfortunately unless until up upon us use used
useful uses using usually various ve very via want wanted wants was wasn way ways we well went were
weren what whatever when where whether which while who whole whom whose why will with within without
won wonder wondering would wouldn write writes written wrong wrote yeah year years yes yet you your
yours yourself
"""

GERMAN = """
aber als auch auf aus bei beim bis da damit dann das dass dem den denn der des die dies diese diesem
diesen dieser doch du durch ein eine einem einen einer eines er es für gegen habe haben hatte ich
ihr ihre im ist kann kein keine mit nach nicht noch nur ob oder ohne schon sehr sein seine sich sie
sind um und uns unter vom von vor waren wegen weil wenn werden wie wir wird wurde wurden zu zum zur
über
"""
