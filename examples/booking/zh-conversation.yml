# What the booking assistant learns besides zh.yml, in Chinese. Written and labelled by a language
# model (model-labelled). README.md beside this file gives the labelling convention.
version: "3.1"

nlu:
- intent: book
  examples: |
    - 你好，订[两张](passengers)[明天](departure_date)[上午九点](departure_time)从[南京](origin)到[杭州](destination)的票
    - [周五](departure_date)[晚上六点以后](departure_time)[北京](origin)到[天津](destination)，[周日](return_date)回
    - 帮我买[早上7点15](departure_time)[北京南站](origin)到[上海虹桥](destination)的高铁
    - [成都](origin)到[重庆](destination)往返，[五月三号](departure_date)去，[五月九号](return_date)回
    - 去[三亚](destination)的往返机票，[四号](departure_date)走[十一号](return_date)回来
    - 我想[下周二](departure_date)飞[西安](destination)，[下周五](return_date)返回
    - 我们[四个人](passengers)[七月二号](departure_date)去[昆明](destination)，预算[三千块](price)
    - [三个人](passengers)，从[广州南](origin)到[长沙南](destination)，要[下午五点前](arrival_time)到
    - [周六](departure_date)去[武汉](destination)有没有[三百块以内](price)的，有就订
    - 嗯那个，我想去[青岛](destination)，就[明天](departure_date)[下午三点左右](departure_time)吧
    - [2位](passengers)成人，[深圳](origin)飞[北京](destination)，[6月12日](departure_date)去[6月19日](return_date)回
    - [两个大人一个小孩]{"entity": "passengers", "value": "3"}，[二十号](departure_date)从[合肥](origin)到[上海](destination)
    - 订[两大两小]{"entity": "passengers", "value": "4"}去[厦门](destination)的票，[八月一号](departure_date)出发，[八月十五号](return_date)返程
    - 给[我和我老婆]{"entity": "passengers", "value": "2"}订去[丽江](destination)的票
    - 就我[一个人](passengers)，[周一](departure_date)[郑州](origin)去[洛阳](destination)
    - [我跟我妈]{"entity": "passengers", "value": "2"}想[4月3号](departure_date)去[苏州](destination)
    - [周四](departure_date)[上午八点到十点之间](departure_time)从[杭州东站](origin)出发
    - [明天](arrival_date)[早上九点之前](arrival_time)要到[深圳北站](destination)
    - 最晚[下午四点半](arrival_time)得到[济南](destination)
    - [不超过五百块](price)，能到[沈阳](destination)就行
    - [最多两百](price)，[宁波](origin)到[温州](destination)，[这周六](departure_date)
    - 想找[500到800元](price)的，[太原](origin)飞[海口](destination)
    - [北京西](origin)到[石家庄](destination) [今天](departure_date) [18:40](departure_time) [1人](passengers)
    - 麻烦订[14:05](departure_time)去[南京南站](destination)的那班，[五位](passengers)
    - [10月3日](departure_date)[傍晚6点45](departure_time)从[香港](origin)起飞，[10月10日](return_date)回程
    - [周三](arrival_date)[早上六点](arrival_time)前我得到[浦东机场](destination)
    - [中午十二点](departure_time)从[西安北站](origin)走，去[兰州](destination)
    - 亲，来[两张](passengers)[周六](departure_date)去[无锡](destination)的呗
    - [明儿](departure_date)[下午两点](departure_time)去[天津](destination)，整[三张](passengers)
    - [下周一](departure_date)[虹桥机场](origin)飞[首都机场](destination)，[晚上七点后](departure_time)，[一千以下](price)
    - [魔都](origin)到[帝都](destination)，[周五](departure_date)去[周日](return_date)回，[4人](passengers)
    - 我[3月12号](departure_date)从[白云机场](origin)飞，[18号](return_date)回来。
    - 我们想[五月六日](departure_date)去[桂林](destination)，[十三日](return_date)返回，一共[两位](passengers)。
    - [明天](departure_date)去[常州](destination)，[周五](return_date)再回来
    - [周六](departure_date)去[珠海](destination)玩一天，要[早上七点以后](departure_time)的第一班
    - 老板[周二](arrival_date)[中午之前](arrival_time)要到[大连](destination)
    - 一行[六人](passengers)，[长春](origin)到[哈尔滨](destination)，[12月14日](departure_date)
    - 我们团[12个人](passengers)，从[贵阳](origin)去[张家界](destination)
    - 一家[五口](passengers)[春节](departure_date)去[三亚](destination)，总共[一万块以内](price)
    - 单程，[福州](origin)到[泉州](destination)，[今晚](departure_date)[八点](departure_time)
    - [明早](departure_date)[七点半](departure_time)从[苏州](origin)去[上海](destination)
    - [周五](departure_date)[晚上七点以后](departure_time)的，[徐州](origin)到[南京](destination)
    - 我想[上午十点](departure_time)出发
    - 我想[晚上十点](arrival_time)到
    - [下午五点](departure_time)走
    - [下午五点](arrival_time)到达
    - [下午两点以后](departure_time)出发，[晚上九点以前](arrival_time)到
    - [上午11点前](arrival_time)到，[早上6点之后](departure_time)走都行
    - 要[下午三点到五点](arrival_time)到站的
    - 要[下午一点到四点](departure_time)发车的
    - 就[晚上6点20](departure_time)那班
    - 我坐[09:45](departure_time)的车
    - 给我订[上午11点](departure_time)飞[南昌](destination)的航班
    - [不要早于上午十点](departure_time)，起不来
    - 我在[东莞](destination)有个会，[早上八点半之前](arrival_time)必须赶到
    - [中午以后](departure_time)几点都行
    - [周日](return_date)回来
    - [六月三十号](return_date)返程
    - 然后[九号](return_date)回
    - 回程订[4月12日](return_date)的
    - 我[一月四号](return_date)飞回来
    - 返程日期是[10/28](return_date)
    - 我们[下周四](return_date)得回来
    - 再加一张[22号](return_date)的返程票
    - [周四](departure_date)去，[周一](return_date)回
    - [11月5号](departure_date)走[11月12号](return_date)回
    - [3月3日](departure_date)到[3月10日](return_date)，[北京](origin)往返[曼谷](destination)
    - 我想去[京都](destination)玩，[四月二号](departure_date)出发，待到[四月九号](return_date)
    - 去程[7月12日](departure_date)，回程[7月26日](return_date)
    - [下周二](return_date)回，[这周六](departure_date)走
    - 在[大理](destination)住到[十七号](return_date)再回
    - 返程[九月五号](return_date)，去程[九月一号](departure_date)
    - [两个人](passengers)的
    - 要[三张](passengers)票
    - 我们有[4个人](passengers)
    - 一共[七位](passengers)
    - [一位](passengers)，去[绍兴](destination)
    - [1名](passengers)乘客，[台北](origin)到[花莲](destination)
    - 订[3张](passengers)
    - [十五号](departure_date)的，要[8个](passengers)座位
    - [新加坡](origin)飞[巴厘岛](destination)，[2月2日](departure_date)，[2人](passengers)
    - [一大一小]{"entity": "passengers", "value": "2"}去[烟台](destination)
    - [2个大人1个孩子]{"entity": "passengers", "value": "3"}，[周日](departure_date)出发
    - 我们是[三个大人两个小孩]{"entity": "passengers", "value": "5"}
    - [一个大人带两个孩子]{"entity": "passengers", "value": "3"}，从[南宁](origin)走
    - [四个大人和一个婴儿](passengers)去[北海](destination)
    - [我自己]{"entity": "passengers", "value": "1"}去[西宁](destination)
    - 给[我和女儿]{"entity": "passengers", "value": "2"}买[周五](departure_date)的票
    - 我们[俩](passengers)都去[扬州](destination)
    - [我和朋友]{"entity": "passengers", "value": "2"}想从[墨尔本](origin)飞[奥克兰](destination)
    - 控制在[一百块以内](price)
    - 我的预算是[八百元](price)
    - 每张[不超过350](price)
    - [最多1200块](price)
    - 能[低于六百](price)最好
    - [别超过两千](price)
    - 手上有[一千五左右](price)，想去[乌鲁木齐](destination)
    - [200以内](price)，[佛山](origin)到[汕头](destination)
    - 去[首尔](destination)的便宜机票，[1500元以下](price)
    - 找张[周三](departure_date)去[银川](destination)的，价格[九百以内](price)
    - [三百到五百块](price)都能接受
    - [5月20号](departure_date)[重庆](origin)到[拉萨](destination)，[两位](passengers)，[2000元以内](price)
    - [两个人](passengers)[上海](origin)飞[东京](destination)，预算[6000](price)
    - [上海南站](origin)到[嘉兴](destination)
    - [周一](departure_date)[早上8点01](departure_time)从[香港西九龙](origin)到[广州南站](destination)
    - 去[成都东站](destination)，从[重庆北站](origin)走
    - 我在[武汉站](origin)，[下午三点前](arrival_time)要赶到[郑州东站](destination)
    - [台北車站](origin)到[左營](destination)，[兩張](passengers)，[週五](departure_date)[19:30](departure_time)
    - 订张[天津西站](origin)到[济南西站](destination)的车票
    - 飞到[大兴机场](destination)，从[呼和浩特](origin)出发
    - [下周三](departure_date)[南京南](origin)到[合肥南](destination)
    - 您好！想请问一下能不能订[这周五](departure_date)从[惠州](origin)到[赣州](destination)的票呢
    - 喂那个我想从呃[保定](origin)去那个[唐山](destination)，[八号](departure_date)
    - 是这样的，我姐在[宜昌](destination)结婚，我[周六](arrival_date)得到
    - 不好意思，[南通](origin)到[北京](destination)，[明天](departure_date)，[两个人](passengers)
    - 下午好，请预订[5月14日](departure_date)[16:30](departure_time)由[昆明](origin)开往[大理](destination)的列车，[三位](passengers)。
    - 急！[今天](departure_date)[海口](origin)飞[广州](destination)
    - 想去[哈尔滨](destination)看冰灯，[2月10号](departure_date)吧
    - 过年回[襄阳](destination)，[1月22号](departure_date)走，[2月2号](return_date)回来上班
    - 能买[明天](departure_date)去[芜湖](destination)的票吗？我从[镇江](origin)走，大概[下午四点](departure_time)。
    - [两周后](departure_date)从[胡志明市](origin)去[河内](destination)
    - 我们[三天后](departure_date)去[敦煌](destination)
    - [下周末](departure_date)去[黄山](destination)，有票的话来[两张](passengers)
    - [下周](departure_date)哪天去[威海](destination)都行
    - [6月3号到6号之间](departure_date)去[秦皇岛](destination)
    - 最好[十五号以后](departure_date)，从[包头](origin)走
    - [澳门](origin)->[台北](destination) [8/14](departure_date)-[8/21](return_date) [2人](passengers)
    - [北京](origin)[上海](destination)[周一](departure_date)[早上六点](departure_time)
    - 我要定[周四](departure_date)去[深证](destination)的飘
    - [杭洲](origin)到[下门](destination)的车票，[两张](passengers)
    - 想区[成度](destination)，[明天](departure_date)
    - 帮我顶一张[晚上六点](departure_time)从[shanghai](origin)出发的
    - 我要去[beijing](destination)，[后天](departure_date)走
    - 经济舱，[11月21号](departure_date)[迪拜](origin)飞[广州](destination)，尽量靠窗
    - 商务座[两张](passengers)，[一号](departure_date)去[天津](destination)，[八号](return_date)回
    - 只要直达的，[长沙](origin)到[柳州](destination)，[早上八点前](departure_time)发车
    - 我要订G102次去[北京](destination)
    - 孩子一个五岁一个八岁，要[三张](passengers)去[珠海](destination)的票
    - 我有两件行李，[周日](departure_date)去[绵阳](destination)
    - 要出去一个星期，[周一](departure_date)从[潍坊](origin)走
    - 我想訂[明天](departure_date)[下午三點](departure_time)從[台中](origin)到[台南](destination)的票，[兩個人](passengers)
    - 請幫我訂[下週六](departure_date)去[東京](destination)的來回機票，[下下週二](return_date)回來
    - [禮拜五](departure_date)[晚上八點以後](departure_time)[新竹](origin)到[嘉義](destination)，預算[一千塊以內](price)
    - [桃園機場](origin)飛[大阪](destination)，[三位](passengers)，[12月5號](departure_date)
    - 不是，从[武汉](origin)走
    - 不对不对，是去[南昌](destination)
    - 不是那儿，我要去[湛江](destination)
    - 不好意思，我说的是[周五](departure_date)
    - 还是改成[周六](departure_date)吧
    - 改成[三个人](passengers)
    - 等等，目的地换成[泉州](destination)
    - 出发地改成[中山](origin)
    - 日期改到[十四号](departure_date)
    - 返程能改到[周二](return_date)吗
    - 时间改成[晚上七点](departure_time)
    - 换[周四](departure_date)的吧
    - 我还是从[上海虹桥站](origin)走吧
    - 我还是[二十号](return_date)回来吧
    - 那改去[金华](destination)
    - 哎呀，应该是[四张](passengers)
    - 刚才说错了，我从[佛山](origin)出发
    - 等一下，现在是[5个人](passengers)了
    - 回程推迟到[5月16号](return_date)
    - 出发改到[下周一](departure_date)
    - 预算加到[一千二](price)
    - 错了，是[淄博](origin)到[青岛](destination)
    - 我说的是[兰州](destination)
    - 去北京，不对，去[南京](destination)
    - 从广州，啊不是，从[深圳](origin)出发
    - 周一走，哦不，[周二](departure_date)
    - 是[周三](departure_date)，不是周四
    - 我要去[苏州](destination)，不是杭州
    - 两张，不对，[三张](passengers)
    - 晚上六点，说错了，[晚上七点](departure_time)
    - 从[厦门](origin)飞成都，呃我是说[重庆](destination)，[周五](departure_date)
    - 不要周六了，改[周日](departure_date)
    - 三号走，不不，[四号](departure_date)，去[大连](destination)
    - 四个人，哦不对[五个人](passengers)
    - 我要订往返的
    - 单程就行
    - 想订个火车票
    - 急需一张机票
    - 回程换到[下周一](return_date)
    - 返程改[六号](return_date)
    - 回来的票改成[二十五号](return_date)
    - 顶多能出[九百块](price)
    - 不是九号，是[十号](departure_date)

- intent: book
  metadata: {recurra: {asked: [origin]}}
  examples: |
    - [北京](origin)
    - 从[无锡](origin)
    - 我在[成都](origin)
    - 到时候我人在[西安](origin)
    - 我住[常德](origin)
    - 我们在[嘉兴](origin)这边
    - [广州东站](origin)吧
    - 呃，[天津](origin)吧
    - [上海](origin)，[周一](departure_date)走
    - [杭州](origin)，去[黄山](destination)
    - 不是，我是要去[岳阳](destination)
    - 离我最近的是[宝安机场](origin)

- intent: book
  metadata: {recurra: {asked: [destination]}}
  examples: |
    - [深圳](destination)
    - 到[南京](destination)
    - [吉隆坡](destination)，谢谢
    - 想去[大理](destination)
    - 应该是[长沙](destination)
    - 找个暖和的地方，[三亚](destination)吧
    - [北京西站](destination)
    - [重庆](destination)，[下周五](departure_date)
    - [武汉](destination)，[两个人](passengers)
    - 不对，是从[株洲](origin)出发
    - 回老家，[南阳](destination)

- intent: book
  metadata: {recurra: {asked: [departure_date]}}
  examples: |
    - [明天](departure_date)
    - [十二号](departure_date)那天
    - 最好[周五](departure_date)
    - 嗯，大概[下周三](departure_date)吧
    - [3月9号](departure_date)，[16号](return_date)回
    - [周六](departure_date)[上午十点](departure_time)
    - [明天](departure_date)上午
    - [周一](departure_date)[晚上六点左右](departure_time)
    - 越快越好，就[今天](departure_date)
    - 我打算[六月三号](departure_date)
    - [8.15](departure_date)
    - [下周](departure_date)都可以

- intent: book
  metadata: {recurra: {asked: [return_date]}}
  examples: |
    - [周日](return_date)
    - [二十八号](return_date)吧
    - 应该是[7月19日](return_date)
    - 可能[下周二](return_date)
    - 就定[五月二号](return_date)
    - [周五](return_date)晚上
    - [8月30号](return_date)最好

- intent: book
  metadata: {recurra: {asked: [departure_time]}}
  examples: |
    - [早上九点](departure_time)
    - [傍晚六点半](departure_time)的
    - [下午四点以后](departure_time)
    - [中午十二点左右](departure_time)
    - [17:20](departure_time)
    - [上午8点](departure_time)吧
    - [上午十一点之前](departure_time)都行
    - [下午两点到四点](departure_time)
    - [七点半](departure_time)
    - [六点多](departure_time)
    - 我[下午一点前](arrival_time)得到

- intent: book
  metadata: {recurra: {asked: [arrival_time]}}
  examples: |
    - [早上九点前](arrival_time)
    - [晚上六点之前](arrival_time)
    - [14:00](arrival_time)
    - 最晚[中午十二点](arrival_time)

- intent: book
  metadata: {recurra: {asked: [passengers]}}
  examples: |
    - [2](passengers)
    - [一个](passengers)
    - [三个](passengers)
    - [一张](passengers)
    - 就[一位](passengers)
    - [就我自己]{"entity": "passengers", "value": "1"}
    - [就我]{"entity": "passengers", "value": "1"}
    - 只有我[一个](passengers)
    - 我们[4个](passengers)
    - 就我们[俩](passengers)
    - [两个](passengers)大人
    - [六](passengers)
    - 总共[五个人](passengers)
    - [我和同事]{"entity": "passengers", "value": "2"}
    - [我和我老公]{"entity": "passengers", "value": "2"}
    - [我们夫妻俩]{"entity": "passengers", "value": "2"}
    - [两个大人两个小孩]{"entity": "passengers", "value": "4"}
    - [两大一小]{"entity": "passengers", "value": "3"}
    - [2大1小]{"entity": "passengers", "value": "3"}
    - [三大一小]{"entity": "passengers", "value": "4"}
    - [仨人]{"entity": "passengers", "value": "3"}
    - [兩位](passengers)
    - 嗯[10个](passengers)吧

- intent: book
  metadata: {recurra: {asked: [price]}}
  examples: |
    - [500](price)
    - [三百块](price)
    - [八百以内](price)
    - [一千左右](price)
    - 顶多[两千元](price)
    - [不超过600块](price)
    - [两百到四百](price)
    - 就[1500元](price)吧

- intent: ask_price
  examples: |
    - [周五](departure_date)[两个人](passengers)从[苏州](origin)到[北京](destination)多少钱？
    - 去[香港](destination)往返要多少，[周一](departure_date)去[周四](return_date)回
    - 去[三亚](destination)有[五百以下](price)的吗？
    - [早上八点](departure_time)[北京南](origin)出发那班几多钱
    - [三位](passengers)去[西安](destination)最便宜的多少
    - 要是[十号](return_date)回来是什么价
    - [晚上七点以后](departure_time)的会便宜吗
    - [两个大人和一个孩子]{"entity": "passengers", "value": "3"}，[武汉](origin)到[厦门](destination)什么价格
    - [三百块以内](price)能到[长沙](destination)吗
    - 那一共多少
    - [明天](departure_date)[下午六點](departure_time)[台北](origin)到[高雄](destination)票價多少
    - [下个月](departure_date)飞[普吉岛](destination)大概啥价位

- intent: ask_schedule
  examples: |
    - [晚上十点以后](departure_time)[上海虹桥](origin)还有车吗？
    - [明天](departure_date)[早上六点到九点](departure_time)从[成都](origin)出发的有哪些
    - 哪些航班[中午之前](arrival_time)能到[昆明](destination)
    - [下午五点左右](departure_time)有没有车次
    - [周日](return_date)回来的末班车是几点
    - [早上7点40](departure_time)那趟几点到[徐州](destination)
    - [周五](departure_date)[下午三点后](departure_time)[郑州](origin)到[北京](destination)有什么班次？
    - 下一趟去[深圳北](destination)的啥时候
    - [周一](arrival_date)[上午十点前](arrival_time)到的有哪几班
    - 查查[五号](departure_date)[宁波](origin)到[杭州](destination)的火车

- intent: cancel
  examples: |
    - 把[上午九点](departure_time)去[无锡](destination)的退了
    - [周五](departure_date)的[两张](passengers)票帮我退掉
    - 取消[十四号](return_date)的返程
    - 算了，不去了
    - 停，取消吧
    - 我要推票
    - 重新来吧
    - 算了

- intent: confirm
  examples: |
    - 对
    - 是的
    - 嗯
    - 对的没错
    - 好
    - 好的
    - 可以
    - 行，就这样
    - 就是这个
    - 没问题
    - 好，订吧
    - 确认
    - 對，沒錯
    - 嗯嗯
    - 是
    - ok

- intent: deny
  examples: |
    - 不
    - 不是
    - 不对
    - 不用了
    - 错了
    - 不是这个
    - 不行
    - 我不是这个意思
    - 不對
    - 不太对
    - 等一下
    - 先别订
    - 我再想想
    - 太贵了
    - 有点晚
    - 好像不太合适
    - 好麻烦
    - 呃
    - 再说吧
    - 还没想好

- intent: greet
  examples: |
    - 哈啰，早啊
    - 你好，在不在
    - hi

- intent: thank
  examples: |
    - 多谢啦，拜拜
    - 3q
    - 好嘞，感谢

- intent: out_of_scope
  examples: |
    - 明天北京天气怎么样
    - 帮我订两晚上海的酒店
    - 订个晚上七点四个人的餐位
    - 机场能租车吗
    - 帮我叫辆出租车
    - 我的行李在哪
    - 去日本要签证吗
    - 定个早上六点的闹钟
    - 东京现在几点
    - 讲个笑话
    - 你是真人吗
    - 成都有什么好吃的
    - 我忘记密码了
    - 一百美元是多少人民币
    - 放首歌
    - 车上有无线网吗
    - 周五提醒我给妈妈打电话
    - 昨晚的比赛谁赢了
    - 那边会下雨吗
    - 五月的三亚热不热
    - 西安有什么好玩的
    - 车站旁边有没有便宜的旅馆
    - 你叫什么名字
    - 护照怎么办理
    - 我想点个外卖
    - 秘鲁的首都是哪里
    - 给我老板打个电话
    - 查一下我的余额
    - 把我的灯关了
    - 我的快递到哪了
    - 周六青岛风大吗
    - 下周哈尔滨下不下雪
    - 我想喝奶茶
    - 我想看电影
    - 帮我订一间成都的大床房
    - 我想在三亚租辆车
    - 下周在南京订个民宿
    - 帮我在广州找家宾馆
    - 订两张周六上海的演唱会门票
    - 明晚在深圳订个包间
    - 武汉后天多少度
    - 昆明这几天热吗
    - 重庆周末有雨吗
    - 帮我买故宫的门票
